"""Keep a generation from `gc` for as long as the shell that activated it lives.

/proc shows only the variables that a process started with, so nothing else tells `gc` of such a shell.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tfrecipe.digest import hash_value
from tfrecipe.store.lease import process_status
from tfrecipe.store.roots import LiveRoots

# The kernel's PF_FORKNOEXEC, which a subshell has.
_FORKED_ONLY = 0x40


def hold_for_calling_shell(roots: LiveRoots, token: str, purpose: str) -> None:
    """Make a token last as long as the shell that runs this process.

    It replaces the token that the same shell got for the same `purpose`. Errors are ignored, since a
    read-only or full store must stay usable.
    """
    with suppress(OSError):
        for pid, start in _callers():
            roots.hold_for(pid, start, hash_value([pid, start, purpose])[:16], token)


def _callers() -> Iterator[tuple[str, str]]:
    """Yield the number and start time of each process that may be the one to evaluate this one's output.

    A subshell may pass the output on to its parent, and direnv and its helper shell always do.
    """
    pid = str(os.getppid())
    while True:
        status = process_status(pid)
        yield pid, status.start
        if not status.flags & _FORKED_ONLY and "direnv" not in (_name(pid), _name(status.parent)):
            return
        pid = status.parent


def _name(pid: str) -> str:
    return os.fsdecode(Path("/proc", pid, "comm").read_bytes()).strip()
