"""Flush a result to the disk before it is published."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from tfrecipe.files import sync_path

# Syncing a whole file system beats syncing more files than this one by one, but it also waits for what
# other programs have written.
_MOST_ONE_BY_ONE = 16


def sync_paths(folder: Path, paths: Sequence[Path | str]) -> None:
    """Flush files and folders to the disk. All of `paths` must be on the file system of `folder`."""
    if len(paths) <= _MOST_ONE_BY_ONE or not sync_file_system(folder):
        for path in paths:
            sync_path(path)


def sync_file_system(folder: Path) -> bool:
    """Flush the whole file system that holds `folder`.

    Return False if that is unsupported or fails; the file that failed need not be the store's.
    """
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
