"""Record what live processes use, so that `gc` spares it.

Before a process looks an item up, it writes a token for it into its own file, and then waits for any `gc`
that is deciding. So either `gc` sees the token, or the process sees that the item is gone and makes it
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
from tfrecipe.store.spares import SpareFiles

_GC_LOCK = "gc"


class LiveRoots:
    """Holds the process's GC roots: tokens that name the store items it is using."""

    def __init__(self, home: Path, on_wait: OnWait = lambda holder, seconds: None) -> None:
        self._home, self._on_wait = home, on_wait
        # `gc` sets this, so that it can take its locks where no file can be created.
        self.spares: SpareFiles | None = None
        self._lease: ProcessLease | None = None
        self._tokens: set[str] = set()
        self._unwritten: list[str] = []
        self._read_only = False
        self._adding = threading.RLock()

    @property
    def lease(self) -> ProcessLease:
        """Return this process's lease, creating it on first use."""
        with self._adding:
            if self._lease is None:
                top, locks = os.stat(self._home), self._home / "locks"
                make_folder(locks, top, common=True)
                make_folder(locks / HELD, top, common=True)
                self._lease = ProcessLease(locks, self.spares)
            return self._lease

    def add(self, *tokens: str) -> None:
        """Protect store items from `gc`, and wait for any `gc` that is already choosing what to remove."""
        with self._adding:
            self._unwritten += (token for token in tokens if token not in self._tokens)
            self._tokens.update(tokens)
            # A lookup must not create a store, and a read-only store must stay usable.
            if not self._unwritten or self._read_only:
                return
            if self._lease or os.path.exists(self._home / "format"):
                try:
                    self.lease.append(os.fsencode("\0".join(["", *self._unwritten, ""])))
                    StoreLock(self.lease).wait_for(_GC_LOCK, self._on_wait)
                    self._unwritten.clear()
                except OSError as error:
                    self._read_only = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)

    @contextmanager
    def frozen(self) -> Iterator[set[str]]:
        """Yield the tokens of all live processes. No process can use a new token until the block ends."""
        with StoreLock(self.lease).held(_GC_LOCK, self._on_wait):
            tokens = set()
            for name in self._sweep():
                # A process's staging directories are named after its id.
                tokens.update([holder.id] if (holder := holder_of(name)) else [])
                with suppress(FileNotFoundError, PermissionError):
                    tokens.update(os.fsdecode((self.lease.folder / name).read_bytes()).split("\0"))
            yield tokens

    def _sweep(self) -> list[str]:
        """Remove the files of dead processes, and return the names of the others."""
        lease, live = self.lease, []
        for name in os.listdir(lease.folder):
            if name.startswith(PREFIX):
                if lease.sees_alive(name):
                    live.append(name)
                else:
                    (lease.folder / name).unlink(missing_ok=True)
        StoreLock(lease).sweep()
        return live

    def _sweep_at_times(self) -> None:
        """Clean up in one run of sixteen, because a user's program or shell never removes its lease file."""
        if self.lease.holder.id.endswith("0"):
            with suppress(OSError):
                self._sweep()

    def add_generation(self, token: str) -> None:
        """Protect a generation that is about to be used, and date that use for `gc --older-than`."""
        self.add(token)
        # The folder's own time needs no room on the disk. Only its owner can set it.
        with suppress(OSError):
            os.utime(self._home / "profiles" / token)

    def hold_for(self, pid: str, start: str, identity: str, token: str) -> None:
        """Make one of this process's tokens last as long as another process of this machine."""
        self._sweep_at_times()
        self.lease.write_for(pid, start, identity, os.fsencode(token))
        # A `gc` that has listed the leases already must still find the token in this process's own.
        StoreLock(self.lease).wait_for(_GC_LOCK, self._on_wait)

    def hand_over(self) -> None:
        """Prepare for `exec`, so that the tokens last as long as the new program and its children."""
        if self._lease:
            self._sweep_at_times()
            self._lease.hand_over()
            self._lease = None

    def close(self) -> None:
        """Release all tokens, and end the lease."""
        with self._adding:
            if self._lease:
                self._lease.end()
                self._lease = None
            self._tokens.clear()
