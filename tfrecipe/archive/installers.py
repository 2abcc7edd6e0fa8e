"""Find the archives inside makeself installers and Debian packages, without running either."""

import io
import os
import re
from pathlib import Path

from tfrecipe.archive.errors import ArchiveError

_MAKESELF_HEADER_BYTES = 1 << 17


def payloads(path: Path) -> list[tuple[int, int]] | None:
    """Return the offset and length of each tar archive in an installer, or None for any other file."""
    with path.open("rb") as file:
        head = file.read(_MAKESELF_HEADER_BYTES)
        if head.startswith(b"!<arch>\ndebian-binary"):
            return [_debian_data(file)]
    if head.startswith(b"#!") and b"Makeself" in head[:1024]:
        return _makeself_parts(head, path.stat().st_size)
    return None


def _makeself_parts(head: bytes, size: int) -> list[tuple[int, int]] | None:
    sizes = re.search(rb'^filesizes="((?:\d{1,18}\b *){1,16})"', head, re.MULTILINE)
    # Newer headers set `skip` to their length in lines; older headers only pass it to `head`.
    lines = re.search(rb'^skip="(\d{1,6})"', head, re.MULTILINE) or re.search(
        rb"offset=`head -n (\d{1,6}) ", head
    )
    if not sizes or not lines:
        return None
    offset = len(head) - len(head.split(b"\n", min(int(lines[1]), len(head)))[-1])
    parts = []
    for length in map(int, sizes[1].split()):
        parts.append((offset, length))
        offset += length
    if offset > size:
        raise ArchiveError(f"its header speaks of {offset} bytes, and it has {size}")
    return parts


def _debian_data(file: io.BufferedReader) -> tuple[int, int]:
    file.seek(8)
    while len(header := file.read(60)) == 60 and header[48:58].strip().isdigit():
        length = int(header[48:58])
        if header.startswith(b"data.tar"):
            return file.tell(), length
        file.seek(length + length % 2, os.SEEK_CUR)
    raise ArchiveError("the package has no data.tar")
