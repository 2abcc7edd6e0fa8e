"""Write a download to the disk in another thread, while more of it arrives and is hashed."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO

from tfrecipe.files import CHUNK, WriteBehind


class Appender:
    """Appends chunks to a file, and passes them to `update`. Both have had every chunk after `close`."""

    def __init__(self, file: BinaryIO, update: Callable[[bytes], object]) -> None:
        self._file, self._update = file, update
        self._behind = WriteBehind(file.fileno(), file.tell())
        self._chunks: list[bytes] = []
        self._size = 0
        self._background = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def add(self, chunk: bytes) -> None:
        """Take a chunk. This raises the error that writing an earlier one met."""
        self._chunks.append(chunk)
        self._size += len(chunk)
        if self._size >= CHUNK:
            block = self._take()
            self._wait()
            self._pending = self._background.submit(self._write, block)

    def close(self) -> None:
        """Write what is left."""
        self._background.shutdown()
        self._wait()
        self._write(self._take())

    def _take(self) -> bytes:
        block, self._chunks, self._size = b"".join(self._chunks), [], 0
        self._update(block)
        return block

    def _wait(self) -> None:
        if self._pending:
            self._pending.result()

    def _write(self, block: bytes) -> None:
        self._behind.grew(self._file.write(block))
