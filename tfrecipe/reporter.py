"""How the library tells of its progress. These classes say nothing; the terminal subclasses them."""

from collections.abc import Iterator
from contextlib import contextmanager


class Task:
    """One download or step in progress."""

    def progress(self, done: int, total: int | None) -> None:
        """`done` of `total` bytes are there."""

    def output(self, line: str) -> None:
        """The step's program printed a line."""


class Reporter:
    """Receives events, from any thread."""

    def note(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    @contextmanager
    def task(self, verb: str, subject: str, size: int | None = None) -> Iterator[Task]:
        yield Task()
