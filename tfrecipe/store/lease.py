"""Tells whether the process behind a lock or a root still lives, on any host and any file system.

Each process keeps a file in locks/, whose name says who it is. On its own machine that can be checked at
once. From another, a free `flock` proves nothing, since many cluster file systems keep locks within one
host, or have none. So the process also renews the file's time, and counts as dead once that has run out.
"""

import os
import sys
import threading
import time
from collections import namedtuple
from contextlib import suppress
from pathlib import Path

from tfrecipe.store.permissions import READABLE

if sys.platform != "win32":
    import fcntl

PREFIX = "live-"
LEASE_SECONDS, _RENEWAL_SECONDS = 60, 5
# Nothing renews the file of a process that has become the user's program.
_HANDED_OVER_SECONDS = 30 * 86400
# Above the descriptors that scripts redirect.
_HANDED_OVER = 200
_LOCKED, _UNLOCKED = "flock", "plain"

# `pids` names the namespace in which `pid` counts, and `start` tells two processes of one number apart.
Holder = namedtuple("Holder", "id locking boot pids pid start host")


def holder_of(name: str) -> Holder | None:
    parts = name.removeprefix(PREFIX).split("-", len(Holder._fields) - 1)
    return Holder(*parts) if len(parts) == len(Holder._fields) else None


def host_name() -> str:
    name = os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
    return "".join(letter for letter in name if letter.isascii() and (letter.isalnum() or letter in ".-"))[
        :64
    ]


def _this_process() -> Holder:
    own, pid = os.urandom(8).hex(), str(os.getpid())
    # Without a /proc of its own, it is a machine to itself.
    boot, pids, start = own, own, "0"
    with suppress(OSError):
        with open("/proc/sys/kernel/random/boot_id", "rb") as file:
            boot = file.read().decode().replace("-", "")[:16]
        if os.readlink("/proc/self") == pid:
            pids, start = str(os.stat("/proc/self/ns/pid").st_ino), _start_of(pid) or "0"
    return Holder(own, _UNLOCKED, boot, pids, pid, start, host_name())


def _start_of(pid: str) -> str | None:
    """None for a process that has ended but was not waited for."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
    return None if fields[0] in (b"Z", b"X") else fields[19].decode()


def _runs_here(holder: Holder) -> bool:
    try:
        return bool(_start_of(holder.pid) == holder.start)
    except OSError:
        pass
    # /proc may hide other users' processes.
    try:
        os.kill(int(holder.pid), 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def _seconds_since_boot() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else 0.0


def _try_lock(descriptor: int, exclusive: bool) -> bool | None:
    """None where there is no `flock`, which file systems say with ENOLCK, ENOSYS, EBADF and more."""
    if sys.platform == "win32":
        return None
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except OSError as error:
        return False if isinstance(error, BlockingIOError) else None
    return True


class ProcessLease:
    """This process's file. Making it takes no block of the disk, so `gc` can run on a full one."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.holder = folder, _this_process()
        self._descriptor = os.open(self.file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, READABLE)
        with suppress(OSError):
            os.chmod(self.file, READABLE)
        # Only once the lock is held may the name say that a free one means death.
        if _try_lock(self._descriptor, exclusive=True):
            unlocked, self.holder = self.file, self.holder._replace(locking=_LOCKED)
            os.rename(unlocked, self.file)
        self._ended, self._renewing = threading.Event(), threading.Lock()
        threading.Thread(target=self._renew, daemon=True).start()

    @property
    def has_flock(self) -> bool:
        return bool(self.holder.locking == _LOCKED)

    @property
    def name(self) -> str:
        return PREFIX + "-".join(self.holder)

    @property
    def file(self) -> str:
        return f"{self.folder}/{self.name}"

    def _renew(self) -> None:
        while not self._ended.wait(_RENEWAL_SECONDS):
            with self._renewing, suppress(OSError):
                if not self._ended.is_set():
                    os.utime(self.file)

    def _now(self) -> float:
        """By the file server's clock, which is the only one that all hosts share."""
        os.utime(self.file)
        return os.fstat(self._descriptor).st_mtime

    def append(self, data: bytes) -> None:
        while data:
            data = data[os.write(self._descriptor, data) :]
        # Closing is what sends the bytes to a file server.
        os.close(os.dup(self._descriptor))

    def sees_alive(self, name: str) -> bool:
        if name == self.name:
            return True
        try:
            # Opened, since NFS would answer a mere `stat` from its cache.
            with open(f"{self.folder}/{name}", "rb", buffering=0) as file:
                free, found = _try_lock(file.fileno(), exclusive=False), os.fstat(file.fileno())
        except FileNotFoundError:
            return False
        except PermissionError:  # it is being made, and holds nothing yet
            return True
        if free is False or not (other := holder_of(name)):
            return not free
        if other.boot == self.holder.boot:
            if other.pids == self.holder.pids:
                return _runs_here(other)
            if free and other.locking == _LOCKED:
                return False
        expired = self._now() - LEASE_SECONDS
        if other.host == self.holder.host and found.st_ctime < expired - _seconds_since_boot():
            return False
        return found.st_mtime > expired

    def hand_over(self) -> None:
        """Stay alive as long as the program that this process becomes, and its children."""
        self._stop_renewing()
        with suppress(OSError):
            fcntl.fcntl(self._descriptor, fcntl.F_DUPFD, _HANDED_OVER)
            until = self._now() + _HANDED_OVER_SECONDS
            os.utime(self.file, (until, until))
        os.close(self._descriptor)

    def end(self) -> None:
        self._stop_renewing()
        # In this order, or NFS keeps the file under another name. On a full disk, closing may fail.
        with suppress(OSError):
            os.close(self._descriptor)
        with suppress(OSError):
            os.unlink(self.file)

    def _stop_renewing(self) -> None:
        with self._renewing:
            self._ended.set()
