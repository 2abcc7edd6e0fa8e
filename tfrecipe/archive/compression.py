"""Decompress data in blocks of bounded size, and read such blocks as a file."""

import bz2
import io
import lzma
import os
import queue
import re
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Protocol, cast

from isal import igzip_lib

from tfrecipe import limits
from tfrecipe.archive.errors import ArchiveError, TruncatedError
from tfrecipe.files import CHUNK

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

Blocks = Generator[bytes, None, None]


class Decompressor(Protocol):
    """This is the incremental interface that the gzip, bzip2, xz and zstd decompressors share."""

    @property
    def eof(self) -> bool:
        """Return whether the end of the stream has been reached."""

    @property
    def needs_input(self) -> bool:
        """Return whether more input is needed before there can be more output."""

    @property
    def unused_data(self) -> bytes:
        """Return the input that followed the end of the stream."""

    def decompress(self, data: bytes, max_length: int, /) -> bytes:
        """Take more input, and return at most `max_length` bytes of output."""


def _zstd() -> Decompressor:
    window = limits.DECOMPRESSOR_BYTES.bit_length() - 1
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: window})


# ISA-L inflates about three times as fast as zlib.
DEFLATE: Callable[[], Decompressor] = partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_DEFLATE)
LZMA: Callable[[], Decompressor] = partial(lzma.LZMADecompressor, memlimit=limits.DECOMPRESSOR_BYTES)
_BY_MAGIC: dict[bytes, Callable[[], Decompressor]] = {
    rb"\x1f\x8b": partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP),
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.BZ2Decompressor,
    rb"\xfd7zXZ\0": LZMA,
    rb"\x28\xb5\x2f\xfd": _zstd,
    rb"[\x50-\x5f]\x2a\x4d\x18": _zstd,  # a skippable frame, with which pzstd begins
}
# bz2 reports damage as an OSError.
_DAMAGE = (cast("type[Exception]", igzip_lib.IsalError), lzma.LZMAError, zstd.ZstdError, OSError)
_BLOCKS_AHEAD = 8
_LONGEST_HEADER = 1 << 12


def file_blocks(descriptor: int, offset: int, length: int) -> Blocks:
    """Yield a range of a file in blocks, without moving the descriptor's position."""
    end = offset + length
    while offset < end and (block := os.pread(descriptor, min(CHUNK, end - offset), offset)):
        offset += len(block)
        yield block


def decompressed(blocks: Iterator[bytes]) -> Blocks:
    """Decompress blocks by their magic number, or pass them on unchanged if they have none.

    Consecutive streams, which parallel compressors write, are all read.
    """
    data = next(blocks, b"")
    if not (decompressor := _decompressor_for(data)):
        yield data
        yield from blocks
    while decompressor:
        yield from one_stream(decompressor, data, blocks)
        data = decompressor.unused_data.lstrip(b"\0")
        while len(data) < _LONGEST_HEADER and (more := next(blocks, b"")):
            data = (data + more).lstrip(b"\0")
        decompressor = _decompressor_for(data)


def _decompressor_for(head: bytes) -> Decompressor | None:
    return next((make() for magic, make in _BY_MAGIC.items() if re.match(magic, head)), None)


def one_stream(decompressor: Decompressor, data: bytes, more: Iterator[bytes]) -> Blocks:
    """Decompress a single stream that begins with `data` and continues in `more`."""
    while True:
        try:
            block = decompressor.decompress(data, CHUNK)
        except _DAMAGE as error:
            raise ArchiveError(f"its compressed data is damaged ({error})") from error
        if block:
            yield block
        if decompressor.eof:
            return
        data = next(more, b"") if decompressor.needs_input else b""
        if not block and not data and decompressor.needs_input:
            raise TruncatedError("its compressed data is cut short")


def read_ahead(blocks: Blocks) -> Blocks:
    """Produce the next blocks in another thread. Decompressors release the GIL while they work."""
    ready: queue.Queue[bytes | Exception | None] = queue.Queue(_BLOCKS_AHEAD)
    unwanted = threading.Event()

    def produce() -> None:
        try:
            for block in blocks:
                ready.put(block)
                if unwanted.is_set():
                    return
            ready.put(None)
        except Exception as error:
            ready.put(error)

    (thread := threading.Thread(target=produce, daemon=True)).start()
    try:
        while (item := ready.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        # The thread must end before its file is closed, and it may be blocked on a full queue.
        unwanted.set()
        with suppress(queue.Empty):
            while True:
                ready.get_nowait()
        thread.join()


class Stream(io.RawIOBase):
    """Presents a generator of blocks as a file. Seeking back past the last read restarts the generator."""

    def __init__(self, start: Callable[[], Blocks]) -> None:
        self._start = start
        self._rewind()

    def _rewind(self) -> None:
        self._blocks, self._buffer = self._start(), b""
        self._base = self._position = 0

    def close(self) -> None:
        """Close the stream and its generator."""
        with closing(self._blocks):
            super().close()

    def readable(self) -> bool:
        """Return True, since the stream can always be read."""
        return True

    def seekable(self) -> bool:
        """Return True, although a seek backwards may be slow."""
        return True

    def tell(self) -> int:
        """Return the offset of the next byte to be read."""
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move to an offset from the start or from the current position. SEEK_END is not supported."""
        offset += (0, self._position)[whence]
        if offset < self._base:
            self._blocks.close()
            self._rewind()
        self._position = offset
        return offset

    def read(self, size: int = -1) -> bytes:
        """Read up to `size` bytes, or all that remain if `size` is negative."""
        if size < 0:
            return b"".join(iter(partial(self.read, CHUNK), b""))
        while self._base + len(self._buffer) < self._position + size and self._extend():
            pass
        at = self._position - self._base
        data = self._buffer[at : at + size]
        self._position += len(data)
        return data

    def views(self, size: int) -> Iterator[memoryview]:
        """Yield exactly the next `size` bytes, without copying them."""
        end = self._position + size
        while self._position < end:
            at = self._position - self._base
            if view := memoryview(self._buffer)[at : end - self._base]:
                self._position += len(view)
                yield view
            elif not self._extend():
                raise ArchiveError("it is cut short")

    def _extend(self) -> bool:
        if (block := next(self._blocks, None)) is None:
            return False
        passed = min(self._position - self._base, len(self._buffer))
        self._base, self._buffer = self._base + passed, self._buffer[passed:] + block
        return True
