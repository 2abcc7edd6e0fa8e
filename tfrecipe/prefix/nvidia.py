"""Turn NVIDIA's runfiles, archives and packages into the classic toolkit layout, without their installers."""

import os
import re
import shutil
from pathlib import Path

from tfrecipe.archive.paths import is_inside
from tfrecipe.catalog.roles import NVIDIA_ROLES, roles
from tfrecipe.errors import FetchError
from tfrecipe.files import remove_tree, temporary_name, walk
from tfrecipe.versions import numbers

_PARTS = ("bin", "include", "lib64", "nvvm", "extras")
_MULTIARCH = "x86_64-linux-gnu"
_ELF_32_BIT = b"\x7fELF\x01"
# In a runfile, but no part of the toolkit.
_NOT_TOOLKIT = re.compile(
    r"nsight|cuda_nsight|cuda_nvvp|cuda[-_]samples|cuda_documentation|NVIDIA-Linux|nvidia_fs"
)


def normalize_nvidia_tree(root: Path, role: str | None) -> None:
    """Rearrange an NVIDIA component so that headers are in `include` and libraries in `lib64`.

    `lib` becomes a link to `lib64`. A component with any other role is left alone.
    """
    if role not in NVIDIA_ROLES:
        return
    _open_runfile(root)
    # A Debian package keeps its files below `usr`, which unpacking may have stripped already.
    for inner in sorted([*root.glob("usr"), *root.glob("local/cuda-*"), *root.glob("usr/local/cuda-*")])[-1:]:
        _replace_root(root, inner)
    _drop_32_bit_libraries(root)
    for name, classic in (("include", "include"), ("lib", "lib64")):
        for folder in (root / "targets/x86_64-linux" / name, root / name / _MULTIARCH):
            if folder.is_dir() and not folder.is_symlink():
                _gather(folder, root, classic)
    if (root / "lib").is_dir() and not (root / "lib").is_symlink():
        _gather(root / "lib", root, "lib64")
    if (root / "lib64").is_dir() and not os.path.lexists(root / "lib"):
        (root / "lib").symlink_to("lib64")
    # nvcc looks here if the folder exists, and Bazel must see its headers under one name only.
    if (root / "targets").is_dir() and not (root / "targets").is_symlink():
        remove_tree(root / "targets")
    _name_debian_files(root)


def _open_runfile(root: Path) -> None:
    from tfrecipe.archive.unpack import unpack

    # Up to CUDA 10.0 the toolkit is a second runfile inside the first.
    runfiles = [*root.glob("run_files/cuda-linux*.run"), *root.glob("cuda-linux*.run")]
    for inner in sorted(file for file in runfiles if is_inside(file, root) and file.is_file())[:1]:
        (tree := temporary_name(root / "toolkit")).mkdir()
        if not unpack(inner, tree, inner.name):
            raise FetchError("bad-archive", f"cannot unpack {inner.name}: it is no makeself archive")
        _replace_root(root, tree)
    # Later runfiles hold a folder per part: two in CUDA 10.1 and 10.2, dozens from 11 on.
    if (builds := root / "builds").is_dir() and not builds.is_symlink():
        (tree := temporary_name(root / "toolkit")).mkdir()
        for part in sorted(builds.iterdir()):
            if part.is_dir() and not part.is_symlink() and not _NOT_TOOLKIT.match(part.name):
                for name in (*_PARTS, "targets", "lib"):
                    if (part / name).is_dir() and not (part / name).is_symlink():
                        merge(part / name, tree / name)
        for licence in sorted(root / name for name, entry in walk(root) if entry.name == "EULA.txt")[:1]:
            licence.rename(tree / licence.name)
        _replace_root(root, tree)


def _drop_32_bit_libraries(root: Path) -> None:
    """Remove a `lib` of 32-bit libraries, which in old toolkits have the names of those in `lib64`."""
    folder = root / "lib"
    if folder.is_symlink() or not (folder.is_dir() and (root / "lib64").is_dir()):
        return
    if any(_is_32_bit(file) for file in folder.iterdir() if file.is_file() and not file.is_symlink()):
        remove_tree(folder)


def _is_32_bit(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_ELF_32_BIT)) == _ELF_32_BIT


def _replace_root(root: Path, inner: Path) -> None:
    if is_inside(inner, root) and inner.is_dir() and not inner.is_symlink():
        aside = inner.rename(temporary_name(root))
        remove_tree(root)
        aside.rename(root)


def _gather(folder: Path, root: Path, name: str) -> None:
    if is_inside(folder, root):
        merge(folder.rename(temporary_name(root / name)), root / name)


def merge(source: Path, destination: Path) -> None:
    """Move a folder's contents over another's. No link in either is followed."""
    if destination.is_symlink() or destination.is_file():
        destination.unlink()
    destination.mkdir(exist_ok=True)
    for entry in list(source.iterdir()):
        target = destination / entry.name
        if entry.is_dir() and not entry.is_symlink():
            merge(entry, target)
        elif not target.is_dir() or target.is_symlink():
            target.unlink(missing_ok=True)
            shutil.move(entry, target)
    remove_tree(source)


def _name_debian_files(root: Path) -> None:
    """cuDNN's packages leave these names to their install scripts."""
    for header in root.glob("include/cudnn*_v[0-9]*.h"):
        _link(header.with_name(re.sub(r"_v\d+\.h$", ".h", header.name)), header.name)
    for library in root.glob("lib64/libcudnn*.so.[0-9]"):
        _link(library.with_suffix(""), library.name)


def _link(path: Path, target: str) -> None:
    if not os.path.lexists(path) and not path.parent.is_symlink():
        path.symlink_to(target)


def apply_update(tree: Path, root: Path, role: str | None, name: str) -> None:
    """Move the files of an unpacked update, `tree`, over the component in `root`."""
    if role in NVIDIA_ROLES:
        normalize_nvidia_tree(tree, role)
        # An update runfile keeps its files some folders down, beside its install script.
        tops = [tree, *(Path(entry.path) for _, entry in walk(tree) if entry.is_dir(follow_symlinks=False))]
        holders = [top for top in tops if any((top / part).is_dir() for part in _PARTS)]
        if not holders:
            message = f"the update {name} holds none of the folders {', '.join(_PARTS)}"
            raise FetchError("bad-archive", message, "Remove it from `updates`.")
        tree = holders[0]
        _drop_32_bit_libraries(tree)
    libraries = sorted(tree.glob("lib64/lib*.so.*"), key=lambda path: numbers(path.name.partition(".so.")[2]))
    newer = [path.name for path in libraries if not path.is_symlink()]
    merge(tree, root)
    # An update brings, say, libcublas.so.9.1.181. Repoint libcublas.so.9.1, as its install script would.
    for library in newer if not (root / "lib64").is_symlink() else ():
        for link in (root / "lib64").glob(f"{library.partition('.so.')[0]}.so.*"):
            if link.is_symlink() and library.startswith(f"{link.name}."):
                link.unlink()
                link.symlink_to(library)


def version_in_headers(root: Path, role: str | None) -> str | None:
    """Read the version of CUDA, cuDNN or NCCL from its headers, or return None if they give none."""
    if role == "cuda":
        number = macros(root / "include/cuda.h", ("CUDA_VERSION",))
        return f"{int(number) // 1000}.{int(number) % 1000 // 10}" if number else None
    probe = roles()[role].probe if role in NVIDIA_ROLES and role else None
    found = (macros(root / "include" / header, probe.macros) for header in probe.headers) if probe else ()
    return next(filter(None, found), None)


def macros(header: Path, names: tuple[str, ...]) -> str | None:
    """Return the values of a header's numeric macros joined by dots, or None unless it defines them all."""
    text = header.read_text(errors="replace") if header.is_file() else ""
    parts = [re.search(rf"#\s*define\s+{name}\s+(\d+)", text) for name in names]
    return ".".join(part[1] for part in parts if part) if all(parts) else None
