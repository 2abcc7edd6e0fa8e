"""Draw progress bars on a terminal."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from tfrecipe.reporter import Reporter, Task

_TRANSFERS = ("fetch", "push", "bundle")


class BarReporter(Reporter):
    """Reports progress with a live row for each running task. Use it as a context manager."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, soft_wrap=False)
        self._display = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False, table_column=_cropped_column(2)),
            _StateColumn(table_column=_cropped_column(3)),
            console=self._console,
            transient=True,
            expand=True,
            redirect_stdout=False,
            auto_refresh=False,
        )
        # Without this lock, rich counts the rows to erase before taking its own, and leaves old bars.
        self._drawing, self._ended = threading.Lock(), threading.Event()
        self._animator = threading.Thread(target=self._animate, daemon=True)

    def __enter__(self) -> "BarReporter":
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._display.live.is_started:
            self._animator.join()
            self._display.stop()

    def _animate(self) -> None:
        while not self._ended.wait(0.1):
            with self._drawing:
                self._display.refresh()

    def _print(self, text: Text) -> None:
        with self._drawing:
            self._console.print(text, soft_wrap=True)

    def note(self, message: str) -> None:
        """Print a message above the bars."""
        self._print(Text(message))

    def warn(self, message: str) -> None:
        """Print a warning above the bars."""
        self._print(Text.assemble(("warning: ", "yellow"), message))

    @contextmanager
    def task(self, verb: str, subject: str, size: int | None = None) -> Iterator[Task]:
        """Show a row while a task runs, and print the task's duration when it ends."""
        started = time.monotonic()
        with self._drawing:
            if not self._display.live.is_started:
                self._display.start()
                self._animator.start()
            row = self._display.add_task(
                f"{verb} {subject}", total=size, line="", transfer=verb in _TRANSFERS
            )
        try:
            yield _BarTask(self._display, row)
        finally:
            self._display.remove_task(row)
        # Print nothing for a quick transfer, because a stack has hundreds of small files.
        if (seconds := time.monotonic() - started) >= 1 or verb not in _TRANSFERS:
            self._print(Text.assemble(f"{verb} {subject} ", (f"{seconds:.1f} s", "dim")))


class _BarTask(Task):
    def __init__(self, display: progress.Progress, row: progress.TaskID) -> None:
        self._display, self._row = display, row

    def progress(self, done: int, total: int | None) -> None:
        self._display.update(self._row, completed=done, total=total)

    def output(self, line: str) -> None:
        self._display.update(self._row, line=line)


class _StateColumn(progress.ProgressColumn):
    """Shows a transfer's bar, size, rate and time left, or a step's elapsed time and last line of output."""

    def render(self, task: progress.Task) -> RenderableType:
        if not task.fields["transfer"]:
            line = Text.from_ansi(task.fields["line"].strip()[:300]).plain
            return Text.assemble(progress.TimeElapsedColumn()(task), " ", (line, "dim"), no_wrap=True)  # type: ignore[arg-type]
        row = Table.grid(
            Column(ratio=1), *(Column(no_wrap=True) for _ in range(3)), padding=(0, 1), expand=True
        )
        columns = (progress.DownloadColumn(), progress.TransferSpeedColumn(), progress.TimeRemainingColumn())
        row.add_row(progress.BarColumn(None)(task), *(column(task) for column in columns))
        return row


def _cropped_column(ratio: int) -> Column:
    return Column(ratio=ratio, no_wrap=True, overflow="ellipsis")
