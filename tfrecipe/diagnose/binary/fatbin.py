"""List the GPU code in an ELF section. The section is a series of containers, each a series of entries."""

import re
import struct
from collections.abc import Iterator

from tfrecipe.archive.compression import zstd
from tfrecipe.diagnose.binary.reader import BLOCK, Blob, MalformedError

SECTIONS = (b".nv_fatbin", b"__nv_relfatbin")
# TensorFlow keeps its generated kernels among its constants, where cuobjdump does not look.
DATA_SECTIONS = (b".rodata", b".lrodata")
PTX, SASS = 1, 2

_MAGIC = struct.pack("<I", 0xBA55ED50)
# After the magic number and a version: the size of this header, and of the entries.
_CONTAINER = struct.Struct("<6xHQ")
# Kind, size of this header, size of the code, architecture, flags.
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")
# Code for `sm_90a` runs on that one capability, and for `sm_100f` on its family.
_SUFFIXES = {1 << 20: "a", 1 << 21: "f"}
_PADDING_STEP = 4096
# The magic number, version 1 and the header's size, which together are unlikely to occur by chance.
_SIGNATURE = _MAGIC + struct.pack("<HH", 1, _CONTAINER.size)
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# zstd gives nothing until it has a whole block, which is 128 KiB at most.
_PTX_START, _ZSTD_START = 2048, 129 << 10
_TARGET = re.compile(rb"\.target\s+sm_\d+([af]?)")


def gpu_code(blob: Blob, offset: int, size: int) -> Iterator[tuple[int, str]]:
    """Yield each entry's kind and compute capability, from a section that holds only GPU code."""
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


def embedded_gpu_code(blob: Blob, offset: int, size: int) -> Iterator[tuple[int, str]]:
    """Yield each entry's kind and compute capability, from the containers that lie among other data."""
    end = offset + size
    while offset + _CONTAINER.size <= end:
        block = blob.read(offset, min(BLOCK, end - offset))
        at = 0
        while 0 <= (at := block.find(_SIGNATURE, at)) <= len(block) - _CONTAINER.size:
            first = offset + at + _CONTAINER.size
            last = first + _CONTAINER.unpack_from(block, at)[1]
            try:
                found = list(_entries(blob, first, last)) if last <= end else []
            except MalformedError:
                found = []  # a constant that only begins like a container
            yield from found
            at = (last if found else first) - offset
        offset += max(at if at > len(block) else 0, len(block) - _CONTAINER.size + 1)


def _entries(blob: Blob, offset: int, end: int) -> Iterator[tuple[int, str]]:
    while offset + _ENTRY.size <= end:
        kind, header, code, architecture, flags = blob.unpack(_ENTRY, offset)
        offset += header + code
        if header < _ENTRY.size or offset > end:
            raise MalformedError("an entry of GPU code runs past its container")
        suffix = "".join(letter for bit, letter in _SUFFIXES.items() if flags & bit)
        if kind == PTX and not suffix:
            suffix = _target_suffix(blob, offset - code, code)
        yield kind, f"{architecture // 10}.{architecture % 10}{suffix}"


def _target_suffix(blob: Blob, offset: int, size: int) -> str:
    """Return the `a` or `f` that ends the `.target` of some PTX, which its entry's header may not record."""
    # LZ4 stores the first lines as they are, since there is nothing before them to refer to.
    text = blob.read(offset, min(size, _PTX_START))
    if text.startswith(_ZSTD_MAGIC):
        try:
            text = zstd.ZstdDecompressor().decompress(blob.read(offset, min(size, _ZSTD_START)), _PTX_START)
        except zstd.ZstdError as error:
            raise MalformedError("its compressed PTX is damaged") from error
    return found[1].decode() if (found := _TARGET.search(text)) else ""
