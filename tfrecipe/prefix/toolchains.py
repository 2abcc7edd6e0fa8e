"""Give conda-forge's toolchains the layout that build systems expect of each role."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from tfrecipe.archive.paths import is_inside
from tfrecipe.files import replace_content, share_file, walk

# Part of each conda component's key. Raise it when a layout changes, and keep the old one for old locks.
REVISION = 1

_CUDA_TARGET = "targets/x86_64-linux"
_TRIPLE = re.compile(r"x86_64-conda(_cos\d)?-linux-gnu-(?P<tool>.+)")
_YEAR_2100 = 4102444800


def normalize_toolchain(root: Path, role: str | None) -> None:
    """Add the classic CUDA layout to an installed conda prefix, and apply the fixes for its role."""
    _add_classic_cuda_layout(root)
    for step in _BY_ROLE.get(role or "", ()):
        step(root)


def _glob_inside(root: Path, pattern: str) -> list[Path]:
    """Glob below `root`, leaving out paths that a package's link leads outside it."""
    return sorted(path for path in root.glob(pattern) if is_inside(path.parent, root))


def _add_classic_cuda_layout(root: Path) -> None:
    """Create NVIDIA's `include` and `lib64`. The latter has only GPU libraries, so it is safe to search."""
    for source, classic in (("include", "include"), ("lib", "lib64")):
        if (folder := root / _CUDA_TARGET / source).is_dir() and is_inside(folder, root):
            _mirror(folder, (name for name, _ in walk(folder)), root, classic)
    if (lib := root / "lib").is_dir() and is_inside(lib, root):
        names = [name for name in os.listdir(lib) if re.match(r"lib(cu(?!rl|ps)|nccl|npp|nv)", name)]
        _mirror(lib, sorted(names), root, "lib64")


def _mirror(folder: Path, names: Iterable[str], root: Path, below: str) -> None:
    # Hard links, because Bazel reports headers reached through a symbolic link as undeclared.
    for name in names:
        source, path = folder / name, root / below / name
        if os.path.lexists(path) or not is_inside(path.parent, root):
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink():
            target = os.readlink(source)
            away = os.path.relpath(os.path.normpath(source.parent / target), path.parent)
            path.symlink_to(away if target.startswith("..") else target)
        elif source.is_file():
            share_file(source, path)


def _link_plain_tool_names(root: Path) -> None:
    """Link `gcc`, `ar` and the like to conda's prefixed tools, or nvcc and makefiles would get the host's."""
    for tool in _glob_inside(root, "bin/*"):
        if (found := _TRIPLE.fullmatch(tool.name)) and not os.path.lexists(tool.with_name(found["tool"])):
            tool.with_name(found["tool"]).symlink_to(tool.name)


def _remove_rpath(root: Path) -> None:
    """Stop conda-forge's gcc from writing its own folder as an RPATH into everything that it links."""
    for specs in _glob_inside(root, "lib/gcc/*/*/specs"):
        replace_content(specs, [re.sub(rb"%\{!static:-rpath [^}]*\}", b"", specs.read_bytes())])


def _postdate_install_base(root: Path) -> None:
    """Date Bazel's unpacked files in 2100.

    Bazel treats them as tampered with unless they are dated nine years ahead.
    """
    for base in _glob_inside(root, "share/bazel/install/*"):
        for _, entry in walk(base) if base.is_dir() and is_inside(base, root) else ():
            os.utime(entry.path, (_YEAR_2100, _YEAR_2100), follow_symlinks=False)


_BY_ROLE: dict[str, tuple[Callable[[Path], None], ...]] = {
    "gcc": (_link_plain_tool_names, _remove_rpath),
    "bazel": (_postdate_install_base,),
}
