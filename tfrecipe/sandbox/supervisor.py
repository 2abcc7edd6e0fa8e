"""Start programs that cannot outlive this process, however it ends.

Each has a watcher in its process group, which reads a pipe that only this process can write to. When the
pipe closes, as it does after `kill -9` too, the watcher kills the group.
"""

import errno
import marshal
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tfrecipe.errors import StoppedError

_WATCHED = """exec 3<&0 </dev/null
(trap '' HUP INT TERM; read -r _ <&3; kill -9 0) >/dev/null 2>&1 &
exec "$@" 3<&-"""
_REAPER = str(Path(__file__).with_name("reaper.py"))


@contextmanager
def supervised_process(
    command: Sequence[str],
    variables: Mapping[str, str],
    folder: Path | None = None,
    errors: int = subprocess.STDOUT,
    daemons_too: bool = False,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a program with no input and no terminal, and kill it when the block ends.

    `daemons_too` also catches what leaves the process group, at the price of starting an interpreter.
    """
    if not shutil.which(command[0], path=variables.get("PATH", os.defpath)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), command[0])
    watched = ["/bin/sh", "-c", _WATCHED, "sh", *command]
    reading, writing = os.pipe()
    with open(writing, "wb", buffering=0) as lifeline:
        with open(reading, "rb", buffering=0) as far_end:
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", _REAPER] if daemons_too else watched,
                cwd=folder,
                env=None if daemons_too else variables,
                stdin=far_end,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
                umask=0o022,
            )
        with process, lifeline:
            if daemons_too:
                request = marshal.dumps((list(map(os.fsencode, watched)), _encoded(variables)))
                unsent = len(request).to_bytes(8) + request
                with suppress(BrokenPipeError):  # its exit status will tell
                    while unsent:
                        unsent = unsent[lifeline.write(unsent) :]
            yield process


def _encoded(variables: Mapping[str, str]) -> dict[bytes, bytes]:
    return {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}


def run_supervised(
    command: Sequence[str], variables: Mapping[str, str], stop: threading.Event
) -> subprocess.CompletedProcess[bytes]:
    """Run a program and capture its output, with no terminal to prompt on. Setting `stop` kills it."""
    if sys.platform == "win32":
        return subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=variables)
    with supervised_process(command, variables, errors=subprocess.PIPE) as process:
        while not stop.is_set():
            with suppress(subprocess.TimeoutExpired):
                output, errors = process.communicate(timeout=0.2)
                return subprocess.CompletedProcess(command, process.returncode, output, errors)
    raise StoppedError
