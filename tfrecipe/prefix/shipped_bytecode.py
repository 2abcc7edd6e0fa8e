"""Keep the bytecode that conda packages bring usable in a prefix that Python cannot write to."""

import os
import struct
from pathlib import Path

from tfrecipe.files import walk

_HEADER_BYTES = 16


def match_times_to_bytecode(prefix: Path) -> None:
    """Set back by one second each module whose bytecode records the second before its time.

    Bytecode records a time rounded down, and some packages' archives round it to the nearest second. Python
    then takes about half of its standard library's bytecode for stale, and compiles it at every start.
    """
    for name, entry in walk(prefix):
        folder, separator, file = name.rpartition("/__pycache__/")
        if not (separator and file.endswith(".pyc") and entry.is_file(follow_symlinks=False)):
            continue
        module = prefix / folder / f"{file.partition('.')[0]}.py"
        if module.is_symlink() or not module.is_file():
            continue
        status = module.stat()
        earlier = int(status.st_mtime) - 1
        with open(entry.path, "rb") as bytecode:
            if struct.pack("<II", earlier % 2**32, status.st_size) in bytecode.read(_HEADER_BYTES):
                os.utime(module, (earlier, earlier))
