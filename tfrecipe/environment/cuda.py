"""Locate an environment's CUDA."""

import os
from collections.abc import Sequence
from pathlib import Path

from tfrecipe.prefix.search_paths import Root

# The variables with which a user's shell profile may point at a toolkit.
VARIABLES = ("CUDA_DIR", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDNN_HOME", "CUDNN_PATH", "NCCL_HOME")


def link_libdevice(prefix: Path) -> None:
    """Link libdevice into nvvm/libdevice, where XLA looks. conda-forge's cudatoolkit has it in lib."""
    for file in prefix.glob("lib/libdevice*.bc"):
        link = prefix / "nvvm/libdevice" / file.name
        if not os.path.lexists(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(f"../../lib/{file.name}")


def wheel_folders(site: Path | None, name: str) -> list[Path]:
    """List the subfolder `name` of each installed NVIDIA wheel. Each such wheel is a small prefix."""
    return sorted(filter(Path.is_dir, site.glob(f"nvidia/*/{name}"))) if site else []


def libdevice_home(roots: Sequence[Root], site: Path | None) -> Path | None:
    """Return the first toolkit or NVIDIA wheel folder that has nvvm/libdevice, if any."""
    homes = [root.path for root in roots if root.node.role == "cuda"]
    homes += [folder.parent for folder in wheel_folders(site, "nvvm")]
    return next((home for home in homes if (home / "nvvm/libdevice").is_dir()), None)
