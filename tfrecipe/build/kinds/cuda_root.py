"""Merge CUDA, cuDNN and NCCL into one root directory, a layout that every era of TensorFlow accepts."""

import os
from pathlib import Path

import attrs

from tfrecipe.build.workspace import Workspace
from tfrecipe.catalog.roles import NVIDIA_ROLES
from tfrecipe.files import share_file, walk
from tfrecipe.lockfile.pins import HostPin
from tfrecipe.prefix.nvidia import version_in_headers
from tfrecipe.prefix.search_paths import Root
from tfrecipe.versions import numbers

_FOLDERS = ("bin", "include", "lib64", "nvvm", "extras")
_NCCL_LICENCES = ("NCCL-SLA.txt", "LICENSE.txt", "LICENSE")
_HOST_LIBRARY_FOLDERS = ("lib/x86_64-linux-gnu", "lib64", "lib")


@attrs.frozen
class Toolkit:
    """Records, by role, where the build sees each NVIDIA library and which version it has."""

    roots: dict[str, str]
    versions: dict[str, str]
    library_path: list[str]


def merged_toolkit(workspace: Workspace) -> Toolkit:
    """Merge the build's NVIDIA dependencies into one root, leaving those of the host in place.

    The root is made of hard links, because Bazel rejects headers that are reached through a symbolic link.
    """
    merged, seen_at = workspace.tools.path / "cuda", f"{workspace.tools.seen_at}/cuda"
    roots, versions, library_path = {}, {}, []
    for role in NVIDIA_ROLES:
        if not (need := workspace.need(role)):
            continue
        versions[role] = version_in_headers(need.path, role) or need.node.version or ""
        if isinstance(need.node.source, HostPin) and role == "nccl":
            roots[role] = _host_nccl(need, versions[role], workspace)
        elif isinstance(need.node.source, HostPin):
            roots[role] = workspace.real_path(need)
        else:
            roots[role] = seen_at
            for folder in _FOLDERS:
                _link_tree(need.path / folder, merged / folder, need.path)
        if role == "cuda":
            library_path = [
                f"{roots[role]}/lib64",
                f"{roots[role]}/extras/CUPTI/lib64",
                *_driver_stub(need.path, workspace),
            ]
        if role == "nccl" and roots[role] == seen_at:
            _name_licence(need.path, merged / _NCCL_LICENCES[0])
    parts = [need.path for role in NVIDIA_ROLES if (need := workspace.need(role)) and roots[role] == seen_at]
    _complete(merged, parts)
    if parts:
        gcc = workspace.need("gcc")
        offer_cxx_runtime(merged / "lib64", [*parts, *([gcc.path] if gcc else [])], Path("/usr"))
    return Toolkit(roots, versions, library_path)


def _host_nccl(nccl: Root, version: str, workspace: Workspace) -> str:
    """Give an installed NCCL the layout of NVIDIA's archive, and return where the build sees that.

    TensorFlow 1.8 to 1.11 accept no other layout. Symbolic links will do, since Bazel copies both files.
    """
    root, prefix = workspace.tools.path / "nccl", workspace.real_path(nccl)
    library = ".".join(["libnccl.so", *map(str, numbers(version)[:1])])
    holders = [folder for folder in _HOST_LIBRARY_FOLDERS if (nccl.path / folder / library).exists()]
    # An image's /usr cannot be searched from here, so Debian's folder is the default.
    folder = (holders or _HOST_LIBRARY_FOLDERS)[0]
    _name_licence(nccl.path, root / _NCCL_LICENCES[0])
    for name, target in (("include/nccl.h", "include/nccl.h"), (f"lib/{library}", f"{folder}/{library}")):
        (root / name).parent.mkdir()
        (root / name).symlink_to(f"{prefix}/{target}")
    return f"{workspace.tools.seen_at}/nccl"


def _link_tree(source: Path, destination: Path, component: Path) -> None:
    """Link the files of `source` into `destination`, keeping any file that is there already."""
    for name, entry in walk(source) if source.is_dir() else ():
        path = destination / name
        if os.path.lexists(path) or not path.parent.resolve().is_relative_to(destination.resolve()):
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if entry.is_symlink() and "/" not in (target := os.readlink(entry.path)):
            path.symlink_to(target)
        elif entry.is_file() and (real := Path(entry.path).resolve()).is_relative_to(component.resolve()):
            share_file(real, path)


def _complete(merged: Path, components: list[Path]) -> None:
    # NCCL is looked for in lib, CUDA in lib64, and conda's programs look for their own libraries in lib.
    _link_tree(merged / "lib64", merged / "lib", merged)
    for component in components:
        _link_tree(component / "lib", merged / "lib", component)
    # CUDA 9.1 moved this header, and the Eigen of older TensorFlows includes it from the old place.
    moved, expected = merged / "include/crt/math_functions.hpp", merged / "include/math_functions.hpp"
    if moved.is_file() and not os.path.lexists(expected):
        share_file(moved, expected)


def offer_cxx_runtime(folder: Path, components: list[Path], system: Path) -> None:
    """Put the components' newest libstdc++ in a folder of the library path, unless the system's is as new.

    The build imports TensorFlow, which loads the first libstdc++ that it finds, and then NCCL. conda-forge's
    NCCL may need a later one than the system has.
    """
    pattern = "libstdc++.so.6.*[0-9]"
    installed = [file for name in _HOST_LIBRARY_FOLDERS for file in (system / name).glob(pattern)]
    brought = [file for component in components for file in (component / "lib").glob(pattern)]
    newest = max(
        [*installed, *brought], key=lambda file: numbers(file.name.partition(".so.")[2]), default=None
    )
    if newest is None or newest in installed:
        return
    folder.mkdir(exist_ok=True)
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        if (file := newest.with_name(name)).is_file() and not os.path.lexists(folder / name):
            share_file(file.resolve(), folder / name)


def _name_licence(nccl: Path, path: Path) -> None:
    """Write NCCL's licence under the name that later NCCLs dropped.

    TensorFlow 1.8 and 1.9 pack that file into the wheel.
    """
    found = [file for name in _NCCL_LICENCES if (file := nccl / name).is_file()]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(found[0].read_bytes() if found else b"NCCL is used under NVIDIA's licence for it.\n")


def _driver_stub(cuda: Path, workspace: Workspace) -> list[str]:
    """Offer CUDA's stub as libcuda.so.1, and return the directories to add to the library path.

    The build runs programs that it has linked with the driver, on machines that may have no driver.
    """
    if not (stub := cuda / "lib64/stubs/libcuda.so").is_file():
        return []
    (folder := workspace.tools.path / "stubs").mkdir()
    share_file(stub.resolve(), folder / "libcuda.so.1")
    return [f"{workspace.tools.seen_at}/stubs"]
