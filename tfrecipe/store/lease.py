"""Tell whether the process behind a lock or a GC root is still alive, on any host and any file system.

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
from tfrecipe.store.spares import SpareFiles, open_new, remove

if sys.platform != "win32":
    import fcntl

PREFIX = "live-"
LEASE_SECONDS, _RENEWAL_SECONDS = 60, 5
# How long a program on another host counts as running if it renews no file, as after `exec`.
UNSEEN_SECONDS = 30 * 86400
# The descriptor that survives `exec`. It is above the numbers that scripts redirect.
_INHERITED_DESCRIPTOR = 200
_LOCKED, _UNLOCKED = "flock", "plain"

# `pids` names the namespace in which `pid` counts, and `start` tells two processes of one number apart.
Holder = namedtuple("Holder", "id locking boot pids pid start host")
# `start` is in clock ticks since the machine booted.
ProcessStatus = namedtuple("ProcessStatus", "state parent flags start")


def holder_of(name: str) -> Holder | None:
    """Parse a lease file's name, or return None if the name is malformed."""
    parts = name.removeprefix(PREFIX).split("-", len(Holder._fields) - 1)
    return Holder(*parts) if len(parts) == len(Holder._fields) else None


def host_name() -> str:
    """Return this machine's name, reduced to characters that are safe in a file name."""
    name = os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
    return "".join(letter for letter in name if letter.isascii() and (letter.isalnum() or letter in ".-"))[
        :64
    ]


def _this_process() -> Holder:
    own, pid = os.urandom(8).hex(), str(os.getpid())
    # Without its own /proc, the process gets a random boot id, so others treat it as on another machine.
    boot, pids, start = own, own, "0"
    with suppress(OSError):
        with open("/proc/sys/kernel/random/boot_id", "rb") as file:
            boot = file.read().decode().replace("-", "")[:16]
        if os.readlink("/proc/self") == pid:
            pids, start = str(os.stat("/proc/self/ns/pid").st_ino), _start_of(pid) or "0"
    return Holder(own, _UNLOCKED, boot, pids, pid, start, host_name())


def process_status(pid: str) -> ProcessStatus:
    """Read a process's status from /proc."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].decode().split()
    return ProcessStatus(state=fields[0], parent=fields[1], flags=int(fields[6]), start=fields[19])


def _start_of(pid: str) -> str | None:
    """Return a process's start time, or None if the process is a zombie."""
    status = process_status(pid)
    return None if status.state in ("Z", "X") else str(status.start)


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
    """Try to take a `flock`, and return whether that worked.

    Return None if `flock` is unsupported, which file systems report as ENOLCK, ENOSYS, EBADF and more.
    """
    if sys.platform == "win32":
        return None
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except OSError as error:
        return False if isinstance(error, BlockingIOError) else None
    return True


class ProcessLease:
    """A lease is the file in locks/ that shows this process to be alive.

    Creating it takes no disk block, so `gc` can run on a full disk.
    """

    def __init__(self, folder: Path, spares: SpareFiles | None = None) -> None:
        self.folder, self.holder, self.spares = folder, _this_process(), spares
        self._descriptor = open_new(self.file, spares)
        with suppress(OSError):
            os.chmod(self.file, READABLE)
        # Put "flock" in the file name only after taking the lock. Other processes on this machine treat an
        # unlocked file with that name as belonging to a dead process.
        if _try_lock(self._descriptor, exclusive=True):
            unlocked, self.holder = self.file, self.holder._replace(locking=_LOCKED)
            os.rename(unlocked, self.file)
        self._ended, self._renewing = threading.Event(), threading.Lock()
        threading.Thread(target=self._renew, daemon=True).start()

    @property
    def has_flock(self) -> bool:
        """Return whether the store's file system supports `flock`."""
        return bool(self.holder.locking == _LOCKED)

    @property
    def name(self) -> str:
        """Return the lease file's name, which identifies this process."""
        return PREFIX + "-".join(self.holder)

    @property
    def file(self) -> str:
        """Return the lease file's full path."""
        return f"{self.folder}/{self.name}"

    def _renew(self) -> None:
        while not self._ended.wait(_RENEWAL_SECONDS):
            with self._renewing, suppress(OSError):
                if not self._ended.is_set():
                    os.utime(self.file)

    def now(self) -> float:
        """Return the time by the file server's clock, which is the only clock that all hosts share."""
        os.utime(self.file)
        return os.fstat(self._descriptor).st_mtime

    def append(self, data: bytes) -> None:
        """Append bytes to the lease file, and make them visible to other hosts."""
        while data:
            data = data[os.write(self._descriptor, data) :]
        # Closing is what sends the bytes to a file server.
        os.close(os.dup(self._descriptor))

    def sees_alive(self, name: str) -> bool:
        """Return whether the process that owns the lease file `name` must be treated as alive."""
        if name == self.name:
            return True
        try:
            # Open the file, because NFS would answer a plain `stat` from its cache.
            with open(f"{self.folder}/{name}", "rb", buffering=0) as file:
                free, found = _try_lock(file.fileno(), exclusive=False), os.fstat(file.fileno())
        except FileNotFoundError:
            return False
        except PermissionError:  # the file is being created, and holds nothing yet
            return True
        if free is False or not (other := holder_of(name)):
            return not free
        if other.boot == self.holder.boot:
            if other.pids == self.holder.pids:
                return _runs_here(other)
            if free and other.locking == _LOCKED:
                return False
        expired = self.now() - LEASE_SECONDS
        if other.host == self.holder.host and found.st_ctime < expired - _seconds_since_boot():
            return False
        return found.st_mtime > expired

    def hand_over(self) -> None:
        """Prepare for `exec`, so that the lease lasts as long as the new program and its children."""
        self._stop_renewing()
        with suppress(OSError):
            fcntl.fcntl(self._descriptor, fcntl.F_DUPFD, _INHERITED_DESCRIPTOR)
            until = self.now() + UNSEEN_SECONDS
            os.utime(self.file, (until, until))
        os.close(self._descriptor)

    def write_for(self, pid: str, start: str, identity: str, data: bytes) -> None:
        """Write a lease file for another process of this machine, which will never renew it."""
        holder = self.holder._replace(id=identity, locking=_UNLOCKED, pid=pid, start=start)
        with open(file := f"{self.folder}/{PREFIX}{'-'.join(holder)}", "wb") as output:
            os.chmod(file, READABLE)
            output.write(data)
        until = self.now() + UNSEEN_SECONDS
        os.utime(file, (until, until))

    def end(self) -> None:
        """Stop renewing the lease, and remove its file."""
        self._stop_renewing()
        # Close first, or NFS keeps the file under another name. On a full disk, closing may fail.
        with suppress(OSError):
            os.close(self._descriptor)
        with suppress(OSError):
            remove(self.file, self.spares)

    def _stop_renewing(self) -> None:
        with self._renewing:
            self._ended.set()
