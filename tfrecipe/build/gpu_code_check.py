"""Inspect a build's wheels before they are published to the store."""

import shutil
from pathlib import Path

from tfrecipe.catalog.model import REFUSE
from tfrecipe.diagnose.binary.gpu_targets import built_findings
from tfrecipe.diagnose.binary.wheel import inspect_file
from tfrecipe.errors import BuildError, InputError
from tfrecipe.files import remove_tree
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.reporter import Reporter


def refuse_unfit_wheels(result: Path, node: Node, lock: Lock, aside: Path, reporter: Reporter) -> None:
    """Raise `BuildError` if a wheel is damaged or breaks a rule about what was built.

    A refused result is moved to `aside` rather than deleted, because it may have taken hours.
    """
    remove_tree(aside)
    try:
        wheels = [inspect_file(path) for path in sorted([*result.glob("*.whl"), *result.glob("dist/*.whl")])]
    except InputError as error:
        message = error.message.replace(str(result), "$out")
        raise _refusal("bad-wheel", message, "Make the build write a whole wheel.", result, aside) from error
    for finding in built_findings(wheels, node, lock):
        if finding.level == REFUSE:
            hint = f"{finding.fix} If it is meant so, give the reason as {finding.rule} under [waive]."
            raise _refusal(finding.rule, finding.message, hint, result, aside)
        reporter.warn(f"{finding.message}. {finding.fix}")


def _refusal(code: str, message: str, hint: str, result: Path, aside: Path) -> BuildError:
    aside.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(result, aside)
    return BuildError(
        code, f"{message}\n  It was not published, and lies in {aside}", hint, refused=str(aside)
    )
