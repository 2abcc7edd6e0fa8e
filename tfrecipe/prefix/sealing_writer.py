"""Build the manifest of an archive's files while they are written, which saves reading them all again."""

import os
import stat
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tfrecipe.archive.writer import TreeWriter, write_all
from tfrecipe.files import WriteBehind
from tfrecipe.store.manifest import Item, Scan

# Each file that waits for its content is open.
_MOST_WAITING = 4


class Sealed(NamedTuple):
    """Describes a file that has been written."""

    item: Item
    size: int


class SealingWriter(TreeWriter):
    """Writes files read-only and records each file's manifest item in `known`.

    Use it only for a tree that nothing will change afterwards: `known` is keyed by inode, and freed inodes
    are reused.
    """

    MODES = (0o444, 0o555)

    def __init__(self, known: dict[int, Item], root: Path) -> None:
        super().__init__(root)
        self._known = known
        self._background = ThreadPoolExecutor(1)
        self._waiting: deque[Future[Sealed]] = deque()

    def write(self, name: str, blocks: Iterable[bytes | memoryview], executable: bool) -> None:
        """Write a file from blocks, replacing any file or link of that name."""
        self.write_now(name, blocks, executable)

    def write_now(self, name: str, blocks: Iterable[bytes | memoryview], executable: bool) -> Sealed:
        """Write a file as `write` does, and return its item and size."""
        return self._fill(self._create(name, executable), blocks, executable)

    def write_later(self, name: str, blocks: Iterable[bytes], executable: bool) -> Future[Sealed]:
        """Create a file now, and fill it in another thread. Call `close` afterwards."""
        self._wait(leaving=_MOST_WAITING)
        descriptor = self._create(name, executable)
        self._waiting.append(self._background.submit(self._fill, descriptor, blocks, executable))
        return self._waiting[-1]

    def close(self) -> None:
        """Wait for the files that are written in the background."""
        self._background.shutdown()

    def _fill(self, descriptor: int, blocks: Iterable[bytes | memoryview], executable: bool) -> Sealed:
        try:
            scan, behind = Scan(), WriteBehind(descriptor)
            for block in blocks:
                write_all(descriptor, scan.passed(block))
                behind.grew(len(block))
            # Only an unusual umask has changed the mode that the file was created with.
            if stat.S_IMODE((written := os.fstat(descriptor)).st_mode) != self.MODES[executable]:
                os.fchmod(descriptor, self.MODES[executable])
        finally:
            os.close(descriptor)
        item = self._known[written.st_ino] = scan.item(executable)
        return Sealed(item, written.st_size)

    def _wait(self, leaving: int) -> None:
        while len(self._waiting) > leaving:
            self._waiting.popleft().result()

    def _vacated(self, name: str) -> str:
        # A file that is still being written would become known after it has been removed.
        self._wait(leaving=0)
        if os.path.lexists(path := self.locate(name)):
            self._known.pop(os.lstat(path).st_ino, None)
        return super()._vacated(name)
