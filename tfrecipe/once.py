"""Remembers the outcomes of calls that several threads may want."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Once(Generic[K, V]):
    """Wraps a function so that it runs once per argument. Every caller gets that result, or that error."""

    def __init__(self, function: Callable[[K], V]) -> None:
        self._function = function
        self._outcomes: dict[K, Future[V]] = {}
        self._lock = threading.Lock()

    def __call__(self, key: K) -> V:
        """Return the function's result, waiting for it if another thread is working it out."""
        with self._lock:
            if is_first := key not in self._outcomes:
                self._outcomes[key] = Future()
            outcome = self._outcomes[key]
        if is_first:
            try:
                outcome.set_result(self._function(key))
            except BaseException as error:
                outcome.set_exception(error)
        return outcome.result()
