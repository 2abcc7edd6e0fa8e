"""Gets a result onto the disk before it is published."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from tfrecipe.files import sync_path

# Syncing a whole file system beats syncing more files than this one by one, but it also waits for what
# other programs have written.
_MOST_ONE_BY_ONE = 16


def sync_paths(folder: Path, paths: Sequence[Path | str]) -> None:
    """`paths` are files and folders on the file system of `folder`."""
    if len(paths) <= _MOST_ONE_BY_ONE or not sync_file_system(folder):
        for path in paths:
            sync_path(path)


def sync_file_system(folder: Path) -> bool:
    """False if it cannot be done, or if it failed: then for some file, which need not be ours."""
    if sys.platform != "linux":
        return False
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        import ctypes

        return bool(ctypes.CDLL(None).syncfs(descriptor) == 0)
    except (ImportError, AttributeError):
        return False
    finally:
        os.close(descriptor)
