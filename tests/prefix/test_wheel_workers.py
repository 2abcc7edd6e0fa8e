"""Large wheels are installed by other processes, and large files by another thread, with the same results."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.archives import sha256
from tests.support.daemons import wait_until
from tests.support.lab import HOST_PYTHON, REPOSITORY, TFRECIPE
from tests.support.registries import wheel
from tfrecipe.errors import FetchError
from tfrecipe.prefix import wheel_destination, wheels
from tfrecipe.prefix.wheel_destination import LARGE_FILE
from tfrecipe.prefix.wheel_workers import LARGE_WHEEL, WheelWorkers
from tfrecipe.store.verify import Verifier

NAME, SITE = "a-1-py3-none-any.whl", "lib/python3.11/site-packages"
FILES = {"a/large": b"x" * LARGE_FILE, "a/é.py": "", "a-1.data/scripts/tool": "#!python\n"}


def children_of(pid):
    return {
        int(child)
        for listing in Path(f"/proc/{pid}/task").glob("*/children")
        for child in listing.read_text().split()
    }


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture
def workers(yard):
    with closing(WheelWorkers(yard.store)) as workers:
        yield workers


@pytest.fixture
def installed_here(monkeypatch):
    """The names of the wheels that this very process installs."""
    names, install = [], wheels._install
    monkeypatch.setattr(wheels, "_install", lambda *given: (names.append(given[1]), install(*given)))
    return names


def test_a_worker_gives_what_this_process_would(yard, workers, installed_here, monkeypatch):
    digest = yard.download(wheel("a", "1", files=FILES))
    entry = workers.install(NAME, digest, "3.11")
    assert not installed_here
    assert not Verifier().of_entry(entry)
    manifest, times = entry.manifest, {name: (entry.path / name).stat().st_mtime for name in entry.manifest}

    yard.store.discard(entry.folder)
    monkeypatch.setattr(wheel_destination, "LARGE_FILE", 2 * LARGE_FILE)
    again = wheels.installed_wheel(yard.store.download(digest), NAME, digest, "3.11", yard.store)
    assert again.manifest == manifest
    assert {name: (again.path / name).stat().st_mtime for name in manifest} == times


def test_a_worker_imports_nothing_from_the_current_folder(yard, workers, installed_here, monkeypatch):
    (yard.out / "queue.py").write_text("open('imported', 'w')")
    monkeypatch.chdir(yard.out)
    monkeypatch.setattr(sys, "path", ["", ".", *sys.path])
    workers.install(NAME, yard.download(wheel("a", "1", files=FILES)), "3.11")
    assert not installed_here
    assert not (yard.out / "imported").exists()


def test_a_small_wheel_starts_no_worker(yard, workers, installed_here):
    workers.install(NAME, yard.download(wheel("a", "1")), "3.11")
    assert installed_here == [NAME]


def test_one_worker_serves_wheel_after_wheel_and_leaves_nothing_behind(yard, workers, installed_here):
    before = children_of(os.getpid())
    for python in ("3.10", "3.11"):
        workers.install(NAME, yard.download(wheel("a", "1", files=FILES)), python)
    assert not installed_here
    (worker,) = children_of(os.getpid()) - before
    workers.close()
    assert not is_running(worker)
    assert [lease.name for lease in yard.store.home.glob("locks/live-*")] == [yard.store.roots.lease.name]


def test_a_worker_that_was_killed_is_not_missed(yard, workers, installed_here):
    before, digest = children_of(os.getpid()), yard.download(wheel("a", "1", files=FILES))
    workers.install(NAME, digest, "3.10")
    (worker,) = children_of(os.getpid()) - before
    os.kill(worker, signal.SIGKILL)
    assert not Verifier().of_entry(workers.install(NAME, digest, "3.11"))
    assert installed_here == [NAME]


@pytest.mark.parametrize("python", ["/no/such/python", "/bin/false"])
def test_a_worker_that_cannot_start_is_not_missed(yard, workers, monkeypatch, python):
    monkeypatch.setattr(sys, "executable", python)
    entry = workers.install(NAME, yard.download(wheel("a", "1", files=FILES)), "3.11")
    assert (entry.path / SITE / "a/large").stat().st_size == LARGE_FILE


def test_a_damaged_large_file_is_reported_and_nothing_is_kept(yard, workers):
    damaged = wheel("a", "1", files=FILES).replace(b"x" * 100, b"y" * 100, 1)
    with pytest.raises(FetchError, match="a/large does not match the archive's checksum") as caught:
        workers.install(NAME, yard.download(damaged), "3.11")
    assert caught.value.code == "bad-wheel"
    assert not list(yard.store.home.glob("entries/*"))


def test_a_later_member_replaces_a_large_one_that_is_still_being_written(yard):
    files = {"x": b"x" * 4 * LARGE_FILE, "./x": "kept"} | {
        f"a-1.data/scripts/{n}": str(n) for n in range(200)
    }
    digest = yard.download(wheel("a", "1", files=files))
    entry = wheels.installed_wheel(yard.store.download(digest), NAME, digest, "3.11", yard.store)
    assert entry.manifest[f"{SITE}/x"].content == sha256(b"kept")
    assert not Verifier().of_entry(entry)


def test_waiting_for_other_work_on_the_wheel_is_announced(yard, workers, monkeypatch):
    notes, digest = [], yard.download(wheel("a", "1", files=FILES))
    monkeypatch.setattr(yard.store.reporter, "note", notes.append)
    entry = wheels.wheel_entry(NAME, digest, "3.11", yard.store)
    with yard.store.locked(entry.key, "a"):
        (thread := threading.Thread(target=workers.install, args=(NAME, digest, "3.11"))).start()
        wait_until(lambda: notes, "the note", seconds=60)
    thread.join()
    assert notes[0].startswith("waiting for other work on a")
    assert entry.exists()


def test_a_killed_realize_takes_its_worker_along_and_the_next_one_finishes(lab, pypi):
    pypi.wheel("a", "1", files={"a/large": b"x" * LARGE_WHEEL} | {f"a/{n}.py": "" for n in range(3000)})
    lab.recipe(f'[components]\n{HOST_PYTHON}\nlibs.pypi = ["a"]')
    variables = {**os.environ, "PYTHONPATH": str(REPOSITORY)}
    with subprocess.Popen([*TFRECIPE, "realize"], env=variables, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: list(lab.store.glob("entries/.*/out/lib/*/*/a/large")), "the install")
        (worker,) = children_of(process.pid)
        process.kill()
    wait_until(lambda: not is_running(worker), "the worker to end")
    assert len(list(lab.realize().path("libs").glob("lib/*/*/a/*"))) == 3001
    assert not list(lab.store.glob("entries/.*"))
    lab.cli("verify")
