"""Read bytes by offset from a file or a zip member, without loading or unpacking all of it."""

import os
import struct
import zipfile
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO

from tfrecipe.archive.errors import ArchiveError
from tfrecipe.archive.zip import member_blocks

BLOCK = 1 << 20
# Recent blocks are kept, so that a table that points a little way back costs no second pass.
_KEPT_BLOCKS = 16


class MalformedError(ValueError):
    """The bytes are not what their format demands."""


class Blob:
    """A blob is a sequence of bytes of known size that can be read at any offset."""

    size: int

    def read(self, offset: int, size: int) -> bytes:
        """Return exactly `size` bytes at `offset`. Raise `MalformedError` if they are out of range."""
        if offset < 0 or size < 0 or offset + size > self.size:
            raise MalformedError(
                f"it has {self.size} bytes but refers to byte {offset + size}: it is cut short"
            )
        return self._read(offset, size)

    def unpack(self, layout: struct.Struct, offset: int) -> tuple[int, ...]:
        """Read the integers of a struct at `offset`."""
        return layout.unpack(self.read(offset, layout.size))

    def _read(self, offset: int, size: int) -> bytes:
        raise NotImplementedError


class FileBlob(Blob):
    """This blob reads from an open file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)


class MemberBlob(Blob):
    """This blob reads from a zip member.

    Reading forwards is cheap, but reading far backwards decompresses the member again from its start.
    """

    def __init__(self, file: BinaryIO, member: zipfile.ZipInfo) -> None:
        self._file, self._member = file, member
        self.size = member.file_size
        self._verified = False
        self._rewind()

    def verify(self) -> None:
        """Verify the member's checksum by reading to its end, unless an earlier pass got there."""
        if not self._verified:
            deque(self._blocks, maxlen=0)
            self._rewind()

    def _rewind(self) -> None:
        self._blocks = self._checked_blocks()
        self._kept: deque[tuple[int, bytes]] = deque(maxlen=_KEPT_BLOCKS)
        self._end = 0

    def _read(self, offset: int, size: int) -> bytes:
        if self._kept and offset < self._kept[0][0]:
            self._rewind()
        parts = [
            block[max(offset - start, 0) : offset + size - start]
            for start, block in self._kept
            if offset - len(block) < start < offset + size
        ]
        while self._end < offset + size:
            start, block = self._end, next(self._blocks)
            self._kept.append((start, block))
            self._end += len(block)
            if self._end > offset:
                parts.append(block[max(offset - start, 0) : offset + size - start])
        return b"".join(parts)

    def _checked_blocks(self) -> Iterator[bytes]:
        length = 0
        try:
            for block in member_blocks(self._file.fileno(), self._member):
                length += len(block)
                self._verified = self._verified or length == self.size
                yield block
        except ArchiveError as error:
            raise MalformedError(str(error)) from error
