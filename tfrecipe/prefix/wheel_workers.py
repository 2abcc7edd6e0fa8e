"""Install large wheels in other processes, since threads would take turns at the interpreter's lock.

A worker is one more user of the store, with a lease and locks of its own, so it may die at any moment. It
reports nothing and waits for nobody. What it leaves undone its caller does, and meets the error itself.
"""

import json
import os
import queue
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from tfrecipe.digest import Sha256
from tfrecipe.errors import StoppedError
from tfrecipe.prefix.wheels import installed_wheel, wheel_entry
from tfrecipe.reporter import Reporter
from tfrecipe.store.store import Entry, Store

# A smaller wheel is not worth starting a process for.
LARGE_WHEEL = 1 << 20
_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"


class WheelWorkers:
    """Installs wheels for several threads, and starts a worker whenever a large wheel finds none idle."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()

    def install(self, filename: str, sha256: Sha256, python: str) -> Entry:
        """Install a downloaded wheel as `installed_wheel` does, and return its entry."""
        # Looking these up keeps them from `gc` after the worker has gone.
        wheel, entry = self._store.download(sha256), wheel_entry(filename, sha256, python, self._store)
        if entry.exists():
            return entry
        with suppress(OSError):
            if worker := self._worker(may_start=wheel.stat().st_size >= LARGE_WHEEL):
                self._ask(worker, [filename, sha256, python])
        if self._store.interrupted.is_set():
            raise StoppedError
        return installed_wheel(wheel, filename, sha256, python, self._store)

    def close(self) -> None:
        """End the workers. No wheel may be in progress."""
        while worker := self._worker(may_start=False):
            worker.communicate()

    def _worker(self, may_start: bool) -> "subprocess.Popen[bytes] | None":
        with suppress(queue.Empty):
            return self._idle.get_nowait()
        if not may_start:
            return None
        python = [sys.executable, "-P", "-X", f"utf8={sys.flags.utf8_mode}"]
        return subprocess.Popen(
            [*python, "-c", _START, self._store.home, *_module_path()],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # Ctrl-C lets a wheel that is in progress be finished, as it does in this process.
            process_group=0,
        )

    def _ask(self, worker: "subprocess.Popen[bytes]", arguments: list[str]) -> None:
        assert worker.stdin
        assert worker.stdout
        with suppress(BrokenPipeError):
            worker.stdin.write(json.dumps(arguments).encode() + b"\n")
        if worker.stdout.read(1):
            self._idle.put(worker)
        else:
            worker.communicate()


def _module_path() -> list[str]:
    """List the folders that a worker imports from, so that it runs the same tfrecipe as this process."""
    # By now a relative entry may mean a project's folder, with modules that are named like standard ones.
    folders, own = [*filter(os.path.isabs, sys.path)], str(Path(__file__).parents[2])
    return folders if own in folders else [own, *folders]


def serve(home: str) -> None:
    """Install the wheel that each line of the input names, and answer with a byte. End with the input."""
    store = Store(Path(home), Reporter())
    # With this set, the store raises an error where it would wait.
    store.interrupted.set()

    def install(filename: str, sha256: Sha256, python: str) -> None:
        try:
            installed_wheel(store.download(sha256), filename, sha256, python, store)
        finally:
            os.write(sys.stdout.fileno(), b".")

    try:
        # This thread goes on reading, and so notices at once if the caller is killed.
        for line in sys.stdin:
            threading.Thread(target=install, args=json.loads(line), daemon=True).start()
    finally:
        store.roots.close()
        os._exit(0)
