"""Gives conda-forge's toolchains the shape that build systems expect of each role."""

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
    _classic_cuda(root)
    for step in _BY_ROLE.get(role or "", ()):
        step(root)


def _found(root: Path, pattern: str) -> list[Path]:
    """Less what lies beyond a package's link to somewhere else."""
    return sorted(path for path in root.glob(pattern) if is_inside(path.parent, root))


def _classic_cuda(root: Path) -> None:
    """NVIDIA's `include` and `lib64`. The latter has GPU libraries only, so it is safe to search."""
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


def _plain_tool_names(root: Path) -> None:
    """nvcc and makefiles call `gcc` and `ar`, and would otherwise get the host's."""
    for tool in _found(root, "bin/*"):
        if (found := _TRIPLE.fullmatch(tool.name)) and not os.path.lexists(tool.with_name(found["tool"])):
            tool.with_name(found["tool"]).symlink_to(tool.name)


def _no_rpath(root: Path) -> None:
    """conda-forge's gcc writes its own folder into all that it links."""
    for specs in _found(root, "lib/gcc/*/*/specs"):
        replace_content(specs, re.sub(rb"%\{!static:-rpath [^}]*\}", b"", specs.read_bytes()))


def _fresh_install_base(root: Path) -> None:
    """Bazel takes its unpacked files for tampered with unless they are dated nine years ahead."""
    for base in _found(root, "share/bazel/install/*"):
        for _, entry in walk(base) if base.is_dir() and is_inside(base, root) else ():
            os.utime(entry.path, (_YEAR_2100, _YEAR_2100), follow_symlinks=False)


_BY_ROLE: dict[str, tuple[Callable[[Path], None], ...]] = {
    "gcc": (_plain_tool_names, _no_rpath),
    "bazel": (_fresh_install_base,),
}
