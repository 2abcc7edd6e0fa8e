import threading

from tfrecipe.build.scheduler import BUILD, LONG_BUILD, Job, Scheduler

GB = 1 << 30


def run(works, cores, memory=64 * GB):
    return Scheduler(works, cores, memory).run(lambda *_: None, lambda: None)


def test_independent_builds_run_together_and_divide_the_cores():
    together, shares = threading.Barrier(2, timeout=30), []

    def build(jobs):
        shares.append(jobs)
        together.wait()

    pair = [Job(lane=BUILD, run=build) for _ in range(2)]
    assert run([*pair, Job(lane=BUILD, run=shares.append, after=pair)], cores=8) == []
    assert shares == [4, 4, 8]


def test_memory_bounds_the_share_but_never_to_nothing():
    shares = []
    for memory in (7 * GB, GB):
        run([Job(lane=LONG_BUILD, run=shares.append, job_memory=2 * GB)], cores=16, memory=memory)
    assert shares == [3, 1]


def test_a_long_build_is_not_left_with_a_part_of_the_cores():
    shares = []
    short = [Job(lane=BUILD, run=lambda _: None) for _ in range(3)]
    run([Job(lane=LONG_BUILD, run=shares.append), *short], cores=8)
    assert shares == [8]


def test_nothing_starts_after_a_failure():
    started = []
    failures = run([Job(lane=BUILD, run=lambda _: 1 / 0), Job(lane=BUILD, run=started.append)], cores=1)
    assert ([type(failure) for failure in failures], started) == ([ZeroDivisionError], [])
