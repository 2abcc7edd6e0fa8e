"""Locks that need nothing of a file system but empty files.

To take a lock, put a ticket into locks/held and then list that folder. Of two that do so at once, at least
one sees the other and withdraws. A ticket names its process, so removing a dead one's can never undo a live
one's lock, as breaking a single lock file could.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tfrecipe.store.lease import Holder, ProcessLease, holder_of

HELD = "held"
# Names begin with a hash, and the rest must leave room for the holder's in a file name.
_LONGEST_NAME = 80
_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.25

# Called before each pause with the holder's file and the seconds waited so far. It may raise to give up.
OnWait = Callable[[str, float], None]


class StoreLock:
    def __init__(self, presence: ProcessLease) -> None:
        self._presence = presence
        self._folder = f"{presence.folder}/{HELD}"

    @contextmanager
    def held(self, name: str, on_wait: OnWait) -> Iterator[list[Holder]]:
        """Yields those who died holding it."""
        ticket = f"{name[:_LONGEST_NAME]}~{os.urandom(4).hex()}~{self._presence.name}"
        dead: list[Holder] = []
        try:
            while True:
                os.close(os.open(f"{self._folder}/{ticket}", os.O_WRONLY | os.O_CREAT, 0o644))
                if not (rivals := [other for other in self._live(name, dead) if other != ticket]):
                    break
                self._remove(ticket)
                self._outwait(rivals, on_wait)
            yield dead
        finally:
            self._remove(ticket)

    def wait_for(self, name: str, on_wait: OnWait) -> None:
        """Until any other process that holds it now has let go."""
        if others := [other for other in self._live(name, []) if _process(other) != self._presence.name]:
            self._outwait(others, on_wait)

    def sweep(self) -> None:
        for ticket in os.listdir(self._folder):
            if not self._presence.sees_alive(_process(ticket)):
                self._remove(ticket)

    def _live(self, name: str, dead: list[Holder]) -> list[str]:
        live, prefix = [], f"{name[:_LONGEST_NAME]}~"
        for ticket in os.listdir(self._folder):
            if not ticket.startswith(prefix):
                continue
            if self._presence.sees_alive(_process(ticket)):
                live.append(ticket)
            else:
                self._remove(ticket)
                dead += filter(None, [holder_of(_process(ticket))])
        return live

    def _outwait(self, tickets: list[str], on_wait: OnWait) -> None:
        began, pause = time.monotonic(), _FIRST_PAUSE
        while tickets:
            on_wait(f"{self._presence.folder}/{_process(tickets[0])}", time.monotonic() - began)
            # At random, so that two who withdrew for each other do not meet again.
            time.sleep(pause * (0.5 + os.urandom(1)[0] / 128))
            pause, present = min(pause * 1.5, _LONGEST_PAUSE), os.listdir(self._folder)
            tickets = [t for t in tickets if t in present and self._presence.sees_alive(_process(t))]

    def _remove(self, ticket: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{self._folder}/{ticket}")


def _process(ticket: str) -> str:
    return ticket.rpartition("~")[2]
