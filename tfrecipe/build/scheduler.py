"""Run jobs in threads as soon as their dependencies are done, within the available cores and memory."""

import heapq
import queue
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count

import attrs

from tfrecipe.errors import StoppedError

FETCH, PREPARE, UNPACK, BUILD, LONG_BUILD = "fetch", "prepare", "unpack", "build", "long build"
_FETCHES_AT_ONCE = 6
# Each may take a process of 40 to 60 MB. With four, an install of TensorFlow needs over 300 MB in all.
_PREPARATIONS_AT_ONCE = 2


@attrs.define(kw_only=True, eq=False)
class Job:
    """Describes one unit of work, which starts when the jobs in `after` have succeeded.

    `run` is called with the job's share of the cores. Only builds share the cores; fetching and unpacking
    have slots of their own.
    """

    lane: str
    run: Callable[[int], object]
    after: Sequence["Job"] = attrs.field(default=(), repr=False)
    job_memory: int = 0


class Scheduler:
    """Starts each job when its dependencies are done and its lane has room."""

    def __init__(self, jobs: Sequence[Job], cores: int, memory: int) -> None:
        """Take jobs that are listed after their dependencies. Earlier jobs start first."""
        self._cores, self._free_cores, self._free_memory = cores, cores, memory
        self._slots = {FETCH: _FETCHES_AT_ONCE, PREPARE: _PREPARATIONS_AT_ONCE, UNPACK: cores}
        self._ready: dict[str, list[tuple[int, Job]]] = {
            lane: [] for lane in (FETCH, PREPARE, UNPACK, BUILD, LONG_BUILD)
        }
        self._rank = dict(zip(jobs, count()))
        self._waiting = {job: len(job.after) for job in jobs}
        self._followers: defaultdict[Job, list[Job]] = defaultdict(list)
        # Builds with equally many builds below them can run side by side, so they divide the cores.
        self._depth: dict[Job, int] = {}
        for job in jobs:
            below = max((self._depth[earlier] for earlier in job.after), default=0)
            self._depth[job] = below + (job.lane not in self._slots)
            for earlier in job.after:
                self._followers[earlier].append(job)
            self._enqueue_if_ready(job)
        self._peers = Counter((job.lane, self._depth[job]) for job in jobs)

    def run(
        self, on_failure: Callable[[BaseException, bool], None], on_interrupt: Callable[[], None]
    ) -> list[BaseException]:
        """Run the jobs and return their errors. After a failure no job starts, but running builds finish."""
        failures: list[BaseException] = []
        running: dict[Future[object], tuple[Job, int]] = {}
        finished: queue.SimpleQueue[Future[object]] = queue.SimpleQueue()
        with ThreadPoolExecutor(_FETCHES_AT_ONCE + _PREPARATIONS_AT_ONCE + 2 * self._cores) as pool:
            try:
                while True:
                    while not failures and (started := self._next()):
                        future = pool.submit(started[0].run, started[1])
                        running[future] = started
                        future.add_done_callback(finished.put)
                    if not running:
                        return failures
                    future = finished.get()
                    job, share = running.pop(future)
                    self._account(job, share, +1)
                    if (error := future.exception()) is None:
                        self._release_followers(job)
                    elif not isinstance(error, StoppedError):
                        failures.append(error)
                        on_failure(error, self._free_cores < self._cores)
            except BaseException:
                on_interrupt()
                raise

    def _next(self) -> tuple[Job, int] | None:
        for lane, ready in self._ready.items():
            if ready and (
                share := min(1, self._slots[lane]) if lane in self._slots else self._share(ready[0][1])
            ):
                job = heapq.heappop(ready)[1]
                self._account(job, share, -1)
                return job, share
        return None

    def _share(self, job: Job) -> int:
        """Return the number of cores for a build that starts now, or 0 if it must wait."""
        fair = max(1, self._cores // self._peers[job.lane, self._depth[job]])
        # A share is kept to the end, so a long build waits for its full share.
        if job.lane == LONG_BUILD and self._free_cores < fair:
            return 0
        share = min(fair, self._free_cores, max(0, self._free_memory) // max(1, job.job_memory))
        return share or int(self._free_cores == self._cores)

    def _account(self, job: Job, share: int, sign: int) -> None:
        if job.lane in self._slots:
            self._slots[job.lane] += sign
        else:
            self._free_cores += sign * share
            self._free_memory += sign * share * job.job_memory

    def _release_followers(self, job: Job) -> None:
        self._peers[job.lane, self._depth[job]] -= 1
        for follower in self._followers[job]:
            self._waiting[follower] -= 1
            self._enqueue_if_ready(follower)

    def _enqueue_if_ready(self, job: Job) -> None:
        if not self._waiting[job]:
            heapq.heappush(self._ready[job.lane], (self._rank[job], job))
