"""Give each Python file a time that follows from its content.

Python reuses a module's bytecode while the file's path, size and time are the same. The store gives all
files one time, and `current/env` gives all generations one path, so an edit that kept the size would run as
the old code.
"""

import os
from contextlib import suppress
from pathlib import Path

from tfrecipe.files import EPOCH
from tfrecipe.store.manifest import FILE, PROGRAM, Manifest

# Seven digits of the hash give a time between 1980 and 1988.
_DIGITS = 7
_LATEST = EPOCH + 16**_DIGITS


def date_modules(root: Path, manifest: Manifest) -> None:
    """Set the times of a tree's Python files. A real time stays, since a package's bytecode records it."""
    folder = f"{root}/"
    for name, item in manifest.items():
        if name.endswith(".py") and item.kind in (FILE, PROGRAM):
            path, wanted = folder + name, EPOCH + int(item.content[:_DIGITS], 16)
            # Only its owner can date a file that an older release stored, and `verify` reports a lost one.
            with suppress(PermissionError, FileNotFoundError):
                if wanted != os.stat(path).st_mtime < _LATEST:
                    os.utime(path, (wanted, wanted))
