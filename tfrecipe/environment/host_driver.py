"""Find the host's NVIDIA driver and CUDA. `run` loads this module, so it must import quickly."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

LIBCUDA = "libcuda.so.1"
WSL = "/usr/lib/wsl/lib"
LOADER_CACHE = "/etc/ld.so.cache"
NOTICE = "no NVIDIA driver is here, so a stub stands in for libcuda and programs run on the CPU"

# WSL2's comes first, because a Linux driver installed beside it does not work. The last three are
# those of Apptainer, of Kubernetes nodes and of NixOS.
PLACES = (
    WSL,
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/.singularity.d/libs",
    "/usr/local/nvidia/lib64",
    "/run/opengl-driver/lib",
)
_LIBRARY = re.compile(r"lib(cudart|cublas|cudnn|cupti|nccl)\.so")


def _holds_stub(folder: str) -> bool:
    """Return whether a folder's libcuda is a stub, ours or a toolkit's, even behind a link."""
    path = Path(os.path.realpath(f"{folder}/{LIBCUDA}"))
    return path.parent.name in ("stub", "stubs") and os.path.exists(path)


def holds_driver(folder: str) -> bool:
    """Return whether a folder has a real 64-bit libcuda, and not a stub."""
    try:
        with open(f"{folder}/{LIBCUDA}", "rb") as file:
            return file.read(5) == b"\x7fELF\x02" and not _holds_stub(folder)
    except OSError:
        return False


def with_driver(library_path: Sequence[str], stub: Sequence[str]) -> list[str]:
    """Return the library path adjusted to find this host's driver, or the stub if there is no driver."""
    without_stubs = [folder for folder in library_path if not _holds_stub(folder)]
    if holds_driver(WSL):
        return [WSL, *without_stubs]
    if any(map(holds_driver, [*library_path, *_cached_folders()])):
        return without_stubs
    if any(map(holds_driver, PLACES)):
        return [*without_stubs, *stub[:-1]]
    return [*without_stubs, *stub] if stub else list(library_path)


def _cached_folders() -> list[str]:
    try:
        cache = Path(LOADER_CACHE).read_bytes()
    except OSError:
        return []
    return [os.fsdecode(folder) for folder in re.findall(rb"(/[^\0]*)/libcuda\.so\.1\0", cache)]


def is_foreign(variable: str, folder: str) -> bool:
    """Return whether an inherited folder of a search path would bring in another CUDA."""
    if variable == "PATH":
        return (
            os.path.isfile(f"{folder}/nvcc") and os.path.isdir(f"{folder}/../nvvm") and folder != "/usr/bin"
        )
    if variable != "LD_LIBRARY_PATH" or holds_driver(folder):
        return False
    try:
        names = os.listdir(folder)
    except OSError:
        return False
    return any(map(_LIBRARY.match, names))
