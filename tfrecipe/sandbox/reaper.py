"""Run a command as a separate program, then kill every process that it left behind, daemons included.

It is started with no package on its path. It reads the command and its variables from standard input,
because those variables may keep Python from starting, and other users can read arguments.
"""

import marshal
import os
import signal
import sys

_SET_CHILD_SUBREAPER = 36


def _read(size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit(1)
    return data


def _adopt_orphans() -> None:
    try:
        import ctypes
    except ImportError:
        return
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except OSError:
        return False
    return True


def _children() -> list[int]:
    children = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    children.append(int(pid))
        except (OSError, IndexError):
            continue
    return children


def main() -> None:
    """Run the command from standard input, kill its descendants, and exit with its status."""
    command, variables = marshal.loads(_read(int.from_bytes(_read(8))))
    _adopt_orphans()
    # Python ignores these two, and the command would inherit that.
    defaults = (signal.SIGPIPE, signal.SIGXFSZ)
    child = os.posix_spawn(command[0], command, variables, setpgroup=0, setsigdef=defaults)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: _kill(-child))
    while (ended := os.wait())[0] != child:
        pass
    _kill(-child)
    # A killed process's children become ours. A process that we may not kill is not waited for.
    while killed := list(filter(_kill, _children())):
        for pid in killed:
            os.waitpid(pid, 0)
    status = os.waitstatus_to_exitcode(ended[1])
    os._exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main()
