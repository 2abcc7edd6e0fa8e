"""Report progress on stderr, with bars on a terminal and plain lines elsewhere."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tfrecipe.reporter import Reporter, Task
from tfrecipe.text import human_size

# A long step prints a line this often, so that a batch job's log shows that it is alive.
_QUIET_SECONDS = 60


@contextmanager
def reporting() -> Iterator[Reporter]:
    """Yield the reporter that suits stderr: progress bars on a terminal, and otherwise plain lines."""
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from tfrecipe.cli.progress_bars import BarReporter

        with BarReporter() as bars:
            yield bars
    else:
        yield LineReporter()


class LineReporter(Reporter):
    """Reports progress as plain lines on stderr. Several threads may use it at once."""

    def __init__(self) -> None:
        self._printing = threading.Lock()

    def note(self, message: str) -> None:
        """Print a message to stderr."""
        with self._printing:
            print(message, file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        """Print a message to stderr, prefixed with "warning:"."""
        self.note(f"warning: {message}")

    @contextmanager
    def task(self, verb: str, subject: str, size: int | None = None) -> Iterator[Task]:
        """Print a line when a task starts, and another when it ends if it took a second or more."""
        self.note(f"{verb} {subject}" + (f" ({human_size(size)})" if size else ""))
        task = _LineTask(self, f"{verb} {subject}")
        yield task
        if (seconds := time.monotonic() - task.started) >= 1:
            self.note(f"{verb} {subject}: done in {seconds:.0f} s")


class RecordingReporter(Reporter):
    """Forwards events to another reporter, and remembers the warnings and whether any work was reported."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self.warnings: list[str] = []
        self.saw_work = False

    def note(self, message: str) -> None:
        """Forward a note, and count it as work."""
        self.saw_work = True
        self._reporter.note(message)

    def warn(self, message: str) -> None:
        """Forward a warning, and remember it."""
        self.warnings.append(message)
        self._reporter.warn(message)

    @contextmanager
    def task(self, verb: str, subject: str, size: int | None = None) -> Iterator[Task]:
        """Forward a task, and count it as work."""
        self.saw_work = True
        with self._reporter.task(verb, subject, size) as task:
            yield task


class _LineTask(Task):
    def __init__(self, reporter: Reporter, label: str) -> None:
        self.reporter, self.label = reporter, label
        self.started = self._last_printed = time.monotonic()

    def progress(self, done: int, total: int | None) -> None:
        if self._due():
            self.reporter.note(
                f"{self.label}: {human_size(done)}" + (f" of {human_size(total)}" if total else "")
            )

    def output(self, line: str) -> None:
        if self._due():
            self.reporter.note(f"{self.label}: {line[:200]}")

    def _due(self) -> bool:
        if due := time.monotonic() - self._last_printed > _QUIET_SECONDS:
            self._last_printed = time.monotonic()
        return due
