"""List the GPU code in an ELF section. The section is a series of containers, each a series of entries."""

import struct
from collections.abc import Iterator

from tfrecipe.diagnose.binary.reader import Blob, MalformedError

SECTIONS = (b".nv_fatbin", b"__nv_relfatbin")
PTX, SASS = 1, 2

_MAGIC = struct.pack("<I", 0xBA55ED50)
# After the magic number and a version: the size of this header, and of the entries.
_CONTAINER = struct.Struct("<6xHQ")
# Kind, size of this header, size of the code, architecture, flags.
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")
# Code for `sm_90a` runs on that one capability, and for `sm_100f` on its family.
_SUFFIXES = {1 << 20: "a", 1 << 21: "f"}
_PADDING_STEP = 4096


def gpu_code(blob: Blob, offset: int, size: int) -> Iterator[tuple[int, str]]:
    """Yield each entry's kind and compute capability. The code itself is skipped, so it may be compressed."""
    end = offset + size
    while offset + _CONTAINER.size <= end:
        if blob.read(offset, len(_MAGIC)) != _MAGIC:
            gap = blob.read(offset, min(_PADDING_STEP, end - offset))
            found = gap.find(_MAGIC)
            offset += found if found > 0 else len(gap) - len(_MAGIC)
            continue
        header, entries = blob.unpack(_CONTAINER, offset)
        offset += header
        if header < _CONTAINER.size or offset + entries > end:
            raise MalformedError("a container of GPU code runs past its section")
        yield from _entries(blob, offset, offset + entries)
        offset += entries


def _entries(blob: Blob, offset: int, end: int) -> Iterator[tuple[int, str]]:
    while offset + _ENTRY.size <= end:
        kind, header, code, architecture, flags = blob.unpack(_ENTRY, offset)
        offset += header + code
        if header < _ENTRY.size or offset > end:
            raise MalformedError("an entry of GPU code runs past its container")
        suffix = "".join(letter for bit, letter in _SUFFIXES.items() if flags & bit)
        yield kind, f"{architecture // 10}.{architecture % 10}{suffix}"
