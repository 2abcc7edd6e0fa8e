"""Run a recipe's tests in its environment."""

import os
import tempfile
from collections import deque
from contextlib import suppress
from pathlib import Path

import attrs

from tfrecipe import machine
from tfrecipe.digest import hash_value
from tfrecipe.environment.generations import Generation
from tfrecipe.errors import CheckError
from tfrecipe.files import remove_tree
from tfrecipe.lockfile.model import Test
from tfrecipe.reporter import Task
from tfrecipe.sandbox.command import BASH, SandboxCommand, run_command
from tfrecipe.schema.converter import unstructure
from tfrecipe.store.profile import Profile

PASSED, FAILED, NOT_RUN = "passed", "failed", "not run"
# A test that passes has its lines with this prefix shown.
_NOTE = "tfrecipe-note: "
_KEPT_LINES, _SHOWN_LINES = 10_000, 30
_KEPT_CHARACTERS = 8 << 20


@attrs.frozen
class TestResult:
    """Holds one test's status, with the reason for it and the end of the test's output."""

    name: str
    status: str
    reason: str = ""
    output: str = ""


def passed_earlier(name: str) -> TestResult:
    """Return the result for a test that is skipped because it passed in an earlier run."""
    return TestResult(name, PASSED, "in an earlier run")


def run_tests(generation: Generation, profile: Profile, again: bool) -> list[TestResult]:
    """Run a generation's tests.

    A test that has passed in this same environment is rerun only with `again`.
    """
    passed = profile.recall("tests")
    results, updates = [], {}
    for test in generation.tests:
        identity = hash_value([unstructure(test), unstructure(generation.activation)])
        if test.gpu and not machine.has_gpu():
            results.append(TestResult(test.name, NOT_RUN, "there is no GPU here"))
        elif passed.get(test.name) == identity and not again:
            results.append(passed_earlier(test.name))
        else:
            with profile.store.reporter.task("test", test.name) as task:
                results.append(_run(test, generation, profile, task))
            updates[test.name] = identity if results[-1].status == PASSED else None
    profile.remember("tests", updates)
    return results


def require_tests_passed(results: list[TestResult], hint: str = "") -> None:
    """Raise `CheckError` if any test failed, quoting the end of each failed test's output."""
    lines = []
    for result in results:
        if result.status == FAILED:
            lines.append(f"test {result.name} failed: {result.reason}")
            lines += [f"  | {line}" for line in result.output.splitlines()[-_SHOWN_LINES:]]
    if lines:
        raise CheckError("test-failed", "\n".join(lines), hint)


def _run(test: Test, generation: Generation, profile: Profile, task: Task) -> TestResult:
    lines: deque[str] = deque()
    size = 0

    def on_line(line: bytes) -> None:
        nonlocal size
        lines.append(line.decode(errors="replace"))
        size += len(lines[-1])
        while len(lines) > _KEPT_LINES or size > _KEPT_CHARACTERS:
            size -= len(lines.popleft())
        task.output(lines[-1])

    variables = generation.activation.applied_to(os.environ) | {"deps": str(generation.environment / "deps")}
    job = SandboxCommand(folder=Path(tempfile.mkdtemp(prefix="tfrecipe-test-")), variables=variables)
    try:
        status = run_command(job, [*BASH, "-c", test.run], on_line, profile.store.interrupted, test.timeout)
        reason = f"it exited with status {status}" if status else ""
    except TimeoutError:
        reason = f"it ran for more than its `timeout` of {test.timeout} s"
    finally:
        # What a test leaves behind must not change its result.
        with suppress(OSError):
            remove_tree(job.folder)
    output = "".join(f"{line}\n" for line in lines)
    if not reason and test.expect is not None and test.expect not in output:
        reason = f"its output lacks {test.expect!r}"
    notes = "; ".join(line.removeprefix(_NOTE) for line in lines if line.startswith(_NOTE))
    return TestResult(test.name, FAILED if reason else PASSED, reason or notes, output)
