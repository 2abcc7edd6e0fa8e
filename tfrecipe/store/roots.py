"""What live processes use, which `gc` must spare.

Before a process looks a thing up, it writes a token for it into its own file, and then waits for any `gc`
that is deciding. So either `gc` sees the token, or the process sees that the thing is gone and makes it
again. A run with nothing to do loads this module, which therefore needs little and only the standard library.
"""

import errno
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tfrecipe.store.lease import PREFIX, ProcessLease, holder_of
from tfrecipe.store.lock import HELD, OnWait, StoreLock
from tfrecipe.store.permissions import make_folder

_GATE = "gc"


class LiveRoots:
    """This process's tokens."""

    def __init__(self, home: Path, on_wait: OnWait = lambda holder, seconds: None) -> None:
        self._home, self._on_wait = home, on_wait
        self._presence: ProcessLease | None = None
        self._tokens: set[str] = set()
        self._unwritten: list[str] = []
        self._read_only = False
        self._adding = threading.RLock()

    @property
    def presence(self) -> ProcessLease:
        with self._adding:
            if self._presence is None:
                top, locks = os.stat(self._home), self._home / "locks"
                make_folder(locks, top, common=True)
                make_folder(locks / HELD, top, common=True)
                self._presence = ProcessLease(locks)
            return self._presence

    def add(self, *tokens: str) -> None:
        with self._adding:
            self._unwritten += (token for token in tokens if token not in self._tokens)
            self._tokens.update(tokens)
            # Looking makes no store. One that cannot be written is still good to read.
            if not self._unwritten or self._read_only:
                return
            if self._presence or os.path.exists(self._home / "format"):
                try:
                    self.presence.append(os.fsencode("\0".join(["", *self._unwritten, ""])))
                    StoreLock(self.presence).wait_for(_GATE, self._on_wait)
                    self._unwritten.clear()
                except OSError as error:
                    self._read_only = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)

    @contextmanager
    def frozen(self) -> Iterator[set[str]]:
        """The tokens of all live processes. None can use a new one before the block ends."""
        with StoreLock(self.presence).held(_GATE, self._on_wait):
            tokens = set()
            for name in self._sweep():
                # A process's drafts are named for it.
                tokens.update([holder.id] if (holder := holder_of(name)) else [])
                with suppress(FileNotFoundError, PermissionError):
                    tokens.update(os.fsdecode((self.presence.folder / name).read_bytes()).split("\0"))
            yield tokens

    def _sweep(self) -> list[str]:
        """Remove the files of dead processes, and return the names of the others."""
        presence, live = self.presence, []
        for name in os.listdir(presence.folder):
            if name.startswith(PREFIX):
                if presence.sees_alive(name):
                    live.append(name)
                else:
                    (presence.folder / name).unlink(missing_ok=True)
        StoreLock(presence).sweep()
        return live

    def hand_over(self) -> None:
        """Let the tokens live as long as the program that this process becomes, and its children."""
        if self._presence:
            # Nobody is left to remove the file, so one run in sixteen clears up after the others.
            if self._presence.holder.id.endswith("0"):
                with suppress(OSError):
                    self._sweep()
            self._presence.hand_over()
            self._presence = None

    def close(self) -> None:
        with self._adding:
            if self._presence:
                self._presence.end()
                self._presence = None
            self._tokens.clear()


def environments_in_use() -> set[Path]:
    """Those of this machine's processes, which a module, a kernel or an activated shell may have started."""
    found = set()
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            for variable in Path("/proc", process, "environ").read_bytes().split(b"\0"):
                name, _, value = os.fsdecode(variable).partition("=")
                if name == "TFRECIPE_ENV":
                    found.add(Path(os.path.realpath(value)))
    return found
