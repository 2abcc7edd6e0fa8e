"""Runs tfrecipe, sends it a signal at a chosen point, and tells whether any of its processes lived on.

    saboteur.py ORDER REPORT WORDS...

A point is the n-th call to the operating system within a phase, which Python's audit events give away. A
delay after it reaches what native code and other programs do. With no phase, it only counts the points.
"""

import ctypes
import json
import os
import runpy
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

EVENTS = ("open", "os.", "shutil.", "subprocess.", "socket.connect", "ctypes.dlsym")
# The innermost frame that is listed decides.
PHASES = {
    ("store/store.py", "_finish"): "publish",
    ("store/store.py", "_publish"): "publish",
    ("store/store.py", "keep_download"): "publish",
    ("resolve/ensure_lock.py", "write_lock_file"): "lock",
    ("sources/download.py", None): "fetch",
    ("sources/git_mirror.py", None): "git",
    ("archive/unpack.py", None): "unpack",
    ("prefix/wheels.py", None): "unpack",
    ("prefix/conda.py", None): "conda",
    ("sources/patches.py", "apply_patches"): "patch",
    ("build/runner.py", None): "build",
    ("environment/assemble.py", None): "assemble",
    ("environment/generations.py", None): "switch",
    ("maintenance/gc.py", "collect"): "gc",
    ("maintenance/trash.py", "move_to_trash"): "gc trash",
    ("share/cache_push.py", None): "push",
    ("api/verify.py", "_repair"): "repair",
}
SET_CHILD_SUBREAPER, GRACE_SECONDS = 36, 20


def phase_of(frame):
    while frame:
        code = frame.f_code
        if code.co_filename.startswith("<frozen importlib"):
            return None
        file = code.co_filename.rpartition("/tfrecipe/")[2]
        if phase := PHASES.get((file, code.co_name)) or PHASES.get((file, None)):
            return phase
        frame = frame.f_back
    return None


def victim(order, report, words):
    counts, lock = Counter(), threading.Lock()

    def strike():
        os.write(report, b"struck\n")
        # As a terminal does, Ctrl-C goes to the whole group.
        (os.killpg if order["signal"] == signal.SIGINT else os.kill)(os.getpid(), order["signal"])

    def hook(event, _):
        if (
            not event.startswith(EVENTS)
            or event.startswith("os.kill")
            or not (phase := phase_of(sys._getframe()))
        ):
            return
        with lock:
            counts[phase] += 1
            due = (phase, counts[phase]) == (order.get("phase"), order.get("point"))
        if not order:
            os.write(report, f"{phase}\n".encode())
        elif due and order["delay"]:
            timer = threading.Timer(order["delay"], strike)
            timer.daemon = True
            timer.start()
        elif due:
            strike()

    os.setpgid(0, 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.write(report, f"{os.getpid()}\n".encode())
    sys.addaudithook(hook)
    sys.argv = ["tfrecipe", *words]
    runpy.run_module("tfrecipe", run_name="__main__")


def own_children():
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(stat.parent.name), stat.with_name("cmdline").read_bytes().replace(b"\0", b" ")


def outlast(report):
    """All orphans come to this process. Those that do not end are named, and then ended."""
    deadline = time.monotonic() + GRACE_SECONDS
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for pid, command in own_children() if time.monotonic() > deadline else ():
                os.write(report, b"survivor " + command[:200].replace(b"\n", b" ") + b"\n")
                os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)


def main():
    order, report = json.loads(sys.argv[1]), os.open(sys.argv[2], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    sys.path[0] = str(Path(__file__).parents[2])
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    if not (child := os.fork()):
        return victim(order, report, sys.argv[3:])
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    outlast(report)
    sys.exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main()
