"""Fetches index pages and metadata ahead of the solver, which asks for one thing at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import TracebackType
from typing import ParamSpec

from tfrecipe.net.http import HttpClient

P = ParamSpec("P")

_THREADS = 8


class Prefetcher:
    """Runs calls that only fill caches, for as long as its `with` block lasts.

    Their errors are dropped. The solver meets the same error if it ever needs the answer.
    """

    def __init__(self, network: HttpClient) -> None:
        self._network = network
        self._pool = ThreadPoolExecutor(_THREADS, "prefetch")

    def __enter__(self) -> "Prefetcher":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if is_interrupt := error is not None and not isinstance(error, Exception):
            self._network.cancelled.set()
        self._pool.shutdown(wait=not is_interrupt, cancel_futures=True)

    def start(self, function: Callable[P, object], *arguments: P.args, **keywords: P.kwargs) -> None:
        """Call a function in the background."""
        self._pool.submit(function, *arguments, **keywords)
