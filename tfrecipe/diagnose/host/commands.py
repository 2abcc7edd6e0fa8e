"""Run a program of the host for its output, with a timeout."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

_LONGEST_ANSWER = 1 << 20


class Answer(NamedTuple):
    """Holds a program's exit status and output. `status` is None if the program hung."""

    status: int | None
    text: str


def ask(command: Sequence[str], timeout: float) -> Answer:
    """Run a command in the C locale, and kill it after `timeout`. If it cannot start, the status is 126."""
    # Use a file, because a stuck child of the program would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, "LC_ALL": "C"},
                start_new_session=True,
            )
        except OSError as error:
            return Answer(126, str(error))
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if process.poll() is None:
                _abandon(process)
        output.seek(0)
        return Answer(status, output.read(_LONGEST_ANSWER).decode(errors="replace").strip())


def _abandon(process: "subprocess.Popen[bytes]") -> None:
    """Kill a process group, and wait only briefly: a process stuck in a driver or on NFS does not die."""
    with contextlib.suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait(1)
