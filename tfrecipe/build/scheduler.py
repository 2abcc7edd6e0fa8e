"""Runs work in threads as soon as what it waits for is done, within the cores and memory at hand."""

import heapq
import queue
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count

import attrs

from tfrecipe.errors import StoppedError

FETCH, UNPACK, BUILD, LONG_BUILD = "fetch", "unpack", "build", "long build"
_FETCHES_AT_ONCE = 6


@attrs.define(kw_only=True, eq=False)
class Job:
    """`run` is given its share of the cores. Only builds have one; other work has lanes of its own."""

    lane: str
    run: Callable[[int], object]
    after: Sequence["Job"] = attrs.field(default=(), repr=False)
    job_memory: int = 0


class Scheduler:
    def __init__(self, works: Sequence[Job], cores: int, memory: int) -> None:
        """`works` has each after those it waits for. Earlier ones start first."""
        self._cores, self._free_cores, self._free_memory = cores, cores, memory
        self._slots = {FETCH: _FETCHES_AT_ONCE, UNPACK: cores}
        self._ready: dict[str, list[tuple[int, Job]]] = {
            lane: [] for lane in (FETCH, UNPACK, BUILD, LONG_BUILD)
        }
        self._rank = dict(zip(works, count()))
        self._waiting = {work: len(work.after) for work in works}
        self._followers: defaultdict[Job, list[Job]] = defaultdict(list)
        # Builds with equally many builds below them can run side by side, so they divide the cores.
        self._depth: dict[Job, int] = {}
        for work in works:
            below = max((self._depth[earlier] for earlier in work.after), default=0)
            self._depth[work] = below + (work.lane not in self._slots)
            for earlier in work.after:
                self._followers[earlier].append(work)
            self._enqueue_if_ready(work)
        self._peers = Counter((work.lane, self._depth[work]) for work in works)

    def run(
        self, on_failure: Callable[[BaseException, bool], None], on_interrupt: Callable[[], None]
    ) -> list[BaseException]:
        """After a failure nothing new starts, but running builds finish. Returns the failures."""
        failures: list[BaseException] = []
        running: dict[Future[object], tuple[Job, int]] = {}
        finished: queue.SimpleQueue[Future[object]] = queue.SimpleQueue()
        with ThreadPoolExecutor(_FETCHES_AT_ONCE + 2 * self._cores) as pool:
            try:
                while True:
                    while not failures and (started := self._next()):
                        future = pool.submit(started[0].run, started[1])
                        running[future] = started
                        future.add_done_callback(finished.put)
                    if not running:
                        return failures
                    future = finished.get()
                    work, jobs = running.pop(future)
                    self._account(work, jobs, +1)
                    if (error := future.exception()) is None:
                        self._release_followers(work)
                    elif not isinstance(error, StoppedError):
                        failures.append(error)
                        on_failure(error, self._free_cores < self._cores)
            except BaseException:
                on_interrupt()
                raise

    def _next(self) -> tuple[Job, int] | None:
        for lane, ready in self._ready.items():
            if ready and (
                jobs := min(1, self._slots[lane]) if lane in self._slots else self._share(ready[0][1])
            ):
                work = heapq.heappop(ready)[1]
                self._account(work, jobs, -1)
                return work, jobs
        return None

    def _share(self, work: Job) -> int:
        """The cores for a build that starts now, or 0 if it must wait."""
        fair = max(1, self._cores // self._peers[work.lane, self._depth[work]])
        # A share is kept to the end, so a long build waits for its full one.
        if work.lane == LONG_BUILD and self._free_cores < fair:
            return 0
        jobs = min(fair, self._free_cores, max(0, self._free_memory) // max(1, work.job_memory))
        return jobs or int(self._free_cores == self._cores)

    def _account(self, work: Job, jobs: int, sign: int) -> None:
        if work.lane in self._slots:
            self._slots[work.lane] += sign
        else:
            self._free_cores += sign * jobs
            self._free_memory += sign * jobs * work.job_memory

    def _release_followers(self, work: Job) -> None:
        self._peers[work.lane, self._depth[work]] -= 1
        for follower in self._followers[work]:
            self._waiting[follower] -= 1
            self._enqueue_if_ready(follower)

    def _enqueue_if_ready(self, work: Job) -> None:
        if not self._waiting[work]:
            heapq.heappush(self._ready[work.lane], (self._rank[work], work))
