"""With a standard stream closed, full or gone, work is kept, the status is true and there is no traceback."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.binaries import wheel_of
from tests.support.lab import REPOSITORY, TFRECIPE
from tests.support.warm import warm_interpreter
from tfrecipe.cli.parser import COMMANDS

RECIPE = """
    [components]
    a.build.run = 'echo made; echo 1 > "$out/file"'
    [[tests]]
    name = "t"
    run = "echo fine"
"""
FAILING = '[components.a]\nbuild.run = "echo no; exit 3"'
LOST = 6
# For each command: its arguments, its status, and its status when stdout is full.
RUNS = {
    "init": ("tensorflow=1.8 --gpu K80 --name new --force", 0, 0),
    "adopt": ("absent", 2, 2),
    "set": ("edited bazel=0.19.2", 0, 0),
    "add": ("edited --conda make", 0, 0),
    "remove": ("edited absent", 2, 2),
    "check": ("tensorflow=1.8 cuda=12.2", 1, 1),
    "lock": ("demo", 0, 0),
    "realize": ("failing", 5, 5),
    "fetch": ("plain", 0, 0),
    "run": ("demo -- false", 1, 1),
    "shell": ("demo --shell sh -- -c false", 1, 1),
    "activate": ("demo --shell bash", 0, LOST),
    "test": ("demo", 0, 0),
    "export": ("demo --format lmod", 0, LOST),
    "list": ("", 0, LOST),
    "rollback": ("demo --to 1", 0, 0),
    "why": ("demo a", 0, LOST),
    "diff": ("demo failing", 0, LOST),
    "graph": ("demo", 0, LOST),
    "doctor": ("absent", 2, 2),
    "inspect": ("a-1-py3-none-any.whl", 0, LOST),
    "explain": ("log", 0, LOST),
    "log": ("demo a", 0, LOST),
    "debug": ("failing a -- false", 1, 1),
    "bundle": ("plain plain.bundle", 0, 0),
    "import": ("absent", 2, 2),
    "cache": ("push demo", 2, 2),
    "gc": ("", 0, 0),
    "verify": ("", 0, 0),
    "completion": ("bash", 0, LOST),
    "job": ("absent", 2, 2),
    "--help": ("", 0, LOST),
    "--version": ("", 0, LOST),
}


def start_anew(words, descriptors):
    """Start tfrecipe as a shell would, with None for a closed stream. Return a function that waits for it."""
    closing = " ".join(f"{number}>&-" for number, end in enumerate(descriptors) if end is None)
    return subprocess.Popen(
        ["sh", "-c", f'exec "$@" {closing}', "sh", *TFRECIPE, *words],
        **dict(zip(("stdin", "stdout", "stderr"), descriptors, strict=True)),
        env={**os.environ, "PYTHONPATH": str(REPOSITORY)},
    ).wait


@pytest.fixture(scope="module")
def start_warm():
    with warm_interpreter() as start:
        yield start


def run(words, stdout="read", stderr="read", stdin="read", start=start_anew):
    """Run tfrecipe with each stream "read", "closed", "full" or "gone", and return its exit status."""
    (from_out, to_out), (from_err, to_err), (unread, gone) = os.pipe(), os.pipe(), os.pipe()
    os.close(unread)
    null, full = os.open(os.devnull, os.O_RDONLY), os.open("/dev/full", os.O_WRONLY)
    ends = {"closed": None, "full": full, "gone": gone}
    wait = start(words.split(), [ends.get(stdin, null), ends.get(stdout, to_out), ends.get(stderr, to_err)])
    for descriptor in (to_out, to_err, gone, null, full):
        os.close(descriptor)
    with open(from_out, "rb") as out, open(from_err, "rb") as err, ThreadPoolExecutor() as pool:
        printed, warned = pool.map(lambda pipe: pipe.read(), (out, err))
    status = wait()
    assert b"Traceback" not in printed + warned
    assert b"Exception ignored" not in printed + warned
    assert b"error: " not in printed
    return status


@pytest.fixture
def project(lab, monkeypatch):
    monkeypatch.setenv("TFRECIPE_SANDBOX", "off")
    monkeypatch.setenv("TFRECIPE_OFFLINE", "1")
    lab.recipe(RECIPE)
    lab.recipe(FAILING, "failing")
    lab.recipe('[components]\nbazel = "0.15.0"', "edited")
    lab.recipe('components.a.path = "../log"', "plain")
    lab.write("log", "ImportError: libcublas.so.9.0: cannot open shared object file\n")
    return lab


def test_no_command_is_left_out():
    assert set(COMMANDS) <= set(RUNS)


@pytest.mark.parametrize("command", RUNS)
def test_every_command_with_each_stream_closed_and_full(project, start_warm, command):
    project.cli("realize", "demo")
    project.cli("realize", "failing", code=5)
    wheel_of(project.folder / "a-1-py3-none-any.whl", {"a.py": b""})
    arguments, status, when_full = RUNS[command]
    cases = [("closed", "read"), ("read", "closed"), ("full", "read"), ("read", "full")]
    found = [run(f"{command} {arguments}", *streams, start=start_warm) for streams in cases]
    assert found == [status, status, when_full, status]


@pytest.mark.parametrize("state", ["closed", "full", "gone"])
def test_a_build_is_kept_and_a_failure_is_one_with_no_stream_left(project, state):
    assert run("realize demo", state, state, "closed") == 0
    assert project.realize("demo").statuses == {"a": "reused"}
    assert run("realize failing --json", state, state) == 5
    assert run("run demo -- no-such-program", state, state) == 125


def test_lost_json_is_a_failure_though_the_work_is_kept(project):
    # The third run is answered from the stamp.
    assert [run("realize demo --json", "full") for _ in range(3)] == [LOST] * 3
    assert project.realize("demo").statuses == {"a": "reused"}


@pytest.mark.parametrize("state", ["closed", "full", "gone"])
def test_part_of_a_bundle_is_never_a_success(project, state):
    assert run("bundle plain -", state) == LOST


def test_a_closed_stdin_is_no_log(project):
    assert run("explain -", stdin="closed") == 2


def test_a_slow_reader_of_a_non_blocking_pipe_gets_everything(project):
    project.recipe('components.a.build.run = "seq 100000; touch $out/a"')
    project.realize("demo")
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    variables = {**os.environ, "PYTHONPATH": str(REPOSITORY)}
    with subprocess.Popen([*TFRECIPE, "log", "demo", "a"], stdout=writing, env=variables) as process:
        os.close(writing)
        with open(reading, "rb", buffering=0) as pipe:
            received = b"".join(iter(lambda: pipe.read(64), b""))
    assert process.returncode == 0
    assert received.split() == [b"%d" % number for number in range(1, 100_001)]
