"""Describe how a command is isolated, and run it to completion."""

import os
import selectors
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import attrs

from tfrecipe.errors import StoppedError
from tfrecipe.sandbox.supervisor import supervised_process

IMAGE, HOST, NONE = "image", "host", "none"
BASH = ("bash", "-euo", "pipefail")


@attrs.frozen
class Mount:
    """A mount makes the host's path `source` appear at `target` in the sandbox."""

    source: Path
    target: str
    writable: bool = False


@attrs.frozen(kw_only=True)
class SandboxCommand:
    """Says how to start a program.

    `launcher` goes before its arguments, and is empty if there is no sandbox.
    """

    launcher: tuple[str, ...] = ()
    folder: Path
    variables: dict[str, str]


def run_command(
    job: SandboxCommand,
    command: Sequence[str],
    on_line: Callable[[bytes], None],
    stop: threading.Event,
    timeout: float | None = None,
) -> int:
    """Run a command, pass each line of its output to `on_line`, and return its exit status.

    Raise `TimeoutError` after `timeout`, or `StoppedError` once `stop` is set. The command's children end
    with it.
    """
    deadline = time.monotonic() + timeout if timeout else None
    # bubblewrap ends all that runs inside it by itself.
    confined = bool(job.launcher) and os.path.basename(job.launcher[0]) == "bwrap"
    with supervised_process(
        [*job.launcher, *command], job.variables, job.folder, daemons_too=not confined
    ) as process:
        assert process.stdout
        pipe, rest = process.stdout.fileno(), b""
        with selectors.DefaultSelector() as selector:
            selector.register(pipe, selectors.EVENT_READ)
            while True:
                if stop.is_set():
                    raise StoppedError
                if deadline and time.monotonic() > deadline:
                    raise TimeoutError
                if not selector.get_map():
                    with suppress(subprocess.TimeoutExpired):
                        return process.wait(0.2)
                elif selector.select(0.2):
                    chunk = os.read(pipe, 1 << 16)
                    *lines, rest = (rest + chunk).split(b"\n")
                    if rest and (not chunk or len(rest) > 1 << 20):
                        lines, rest = [*lines, rest], b""
                    for line in lines:
                        on_line(line)
                    if not chunk:
                        selector.unregister(pipe)
                elif process.poll() is not None:
                    return process.returncode
