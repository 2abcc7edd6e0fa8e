"""Provide named locks that need only empty files from the file system.

To take a lock, put a ticket into locks/held and then list that folder. If two processes do so at once, at
least one sees the other and withdraws. A ticket names its process, so removing a dead process's ticket can
never undo a live process's lock, as breaking a single lock file could.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tfrecipe.store.lease import Holder, ProcessLease, holder_of
from tfrecipe.store.spares import open_new, remove

HELD = "held"
# Lock names are cut to leave room for the lease's name in a file name. They begin with a hash.
_LONGEST_NAME = 80
_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.25

# Called before each pause with the holder's file and the seconds waited so far. It may raise to give up.
OnWait = Callable[[str, float], None]


class StoreLock:
    """Takes named locks for one process, by creating ticket files in locks/held."""

    def __init__(self, lease: ProcessLease) -> None:
        self._lease = lease
        self._folder = f"{lease.folder}/{HELD}"

    @contextmanager
    def held(self, name: str, on_wait: OnWait) -> Iterator[list[Holder]]:
        """Hold the lock `name` for the block, and yield the processes that died while holding it."""
        ticket = f"{name[:_LONGEST_NAME]}~{os.urandom(4).hex()}~{self._lease.name}"
        dead: list[Holder] = []
        try:
            while True:
                os.close(open_new(f"{self._folder}/{ticket}", self._lease.spares))
                if not (rivals := [other for other in self._live(name, dead) if other != ticket]):
                    break
                self._release(ticket)
                self._wait_until_released(rivals, on_wait)
            yield dead
        finally:
            self._release(ticket)

    def wait_for(self, name: str, on_wait: OnWait) -> None:
        """Wait until every other process that holds the lock now has released it."""
        if others := [other for other in self._live(name, []) if _process(other) != self._lease.name]:
            self._wait_until_released(others, on_wait)

    def sweep(self) -> None:
        """Remove the tickets of dead processes."""
        for ticket in os.listdir(self._folder):
            if not self._lease.sees_alive(_process(ticket)):
                self._remove(ticket)

    def _live(self, name: str, dead: list[Holder]) -> list[str]:
        """List the live tickets for a lock. Remove the others, and add their holders to `dead`."""
        live, prefix = [], f"{name[:_LONGEST_NAME]}~"
        for ticket in os.listdir(self._folder):
            if not ticket.startswith(prefix):
                continue
            if self._lease.sees_alive(_process(ticket)):
                live.append(ticket)
            else:
                self._remove(ticket)
                dead += filter(None, [holder_of(_process(ticket))])
        return live

    def _wait_until_released(self, tickets: list[str], on_wait: OnWait) -> None:
        began, pause = time.monotonic(), _FIRST_PAUSE
        while tickets:
            on_wait(f"{self._lease.folder}/{_process(tickets[0])}", time.monotonic() - began)
            # The pause is random, so that two processes that both withdrew do not collide again.
            time.sleep(pause * (0.5 + os.urandom(1)[0] / 128))
            pause, present = min(pause * 1.5, _LONGEST_PAUSE), os.listdir(self._folder)
            tickets = [t for t in tickets if t in present and self._lease.sees_alive(_process(t))]

    def _release(self, ticket: str) -> None:
        with suppress(FileNotFoundError):
            remove(f"{self._folder}/{ticket}", self._lease.spares)

    def _remove(self, ticket: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{self._folder}/{ticket}")


def _process(ticket: str) -> str:
    return ticket.rpartition("~")[2]
