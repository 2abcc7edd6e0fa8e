"""Progress on stderr: bars on a terminal, plain lines elsewhere."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tfrecipe.reporter import Reporter, Task
from tfrecipe.text import human_size

# A step that runs for hours shows in a batch job's log that it is alive.
_QUIET_SECONDS = 60


@contextmanager
def reporting() -> Iterator[Reporter]:
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from tfrecipe.cli.progress_bars import BarReporter

        with BarReporter() as bars:
            yield bars
    else:
        yield LineReporter()


class LineReporter(Reporter):
    def __init__(self) -> None:
        self._printing = threading.Lock()

    def note(self, message: str) -> None:
        with self._printing:
            print(message, file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")

    @contextmanager
    def task(self, verb: str, subject: str, size: int | None = None) -> Iterator[Task]:
        self.note(f"{verb} {subject}" + (f" ({human_size(size)})" if size else ""))
        task = _LineTask(self, f"{verb} {subject}")
        yield task
        if (seconds := time.monotonic() - task.started) >= 1:
            self.note(f"{verb} {subject}: done in {seconds:.0f} s")


class RecordingReporter(Reporter):
    """Passes events on, and remembers the warnings and whether there was anything else."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self.warnings: list[str] = []
        self.saw_work = False

    def note(self, message: str) -> None:
        self.saw_work = True
        self._reporter.note(message)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        self._reporter.warn(message)

    @contextmanager
    def task(self, verb: str, subject: str, size: int | None = None) -> Iterator[Task]:
        self.saw_work = True
        with self._reporter.task(verb, subject, size) as task:
            yield task


class _LineTask(Task):
    def __init__(self, reporter: Reporter, label: str) -> None:
        self.reporter, self.label = reporter, label
        self.started = self._spoke = time.monotonic()

    def progress(self, done: int, total: int | None) -> None:
        if self._due():
            self.reporter.note(
                f"{self.label}: {human_size(done)}" + (f" of {human_size(total)}" if total else "")
            )

    def output(self, line: str) -> None:
        if self._due():
            self.reporter.note(f"{self.label}: {line[:200]}")

    def _due(self) -> bool:
        if due := time.monotonic() - self._spoke > _QUIET_SECONDS:
            self._spoke = time.monotonic()
        return due
