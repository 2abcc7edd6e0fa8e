"""Record the store and system files that `realize` and `run` depend on.

The next call can then skip its work if none of them has changed.
"""

import os
from pathlib import Path

from tfrecipe import machine
from tfrecipe.build.outcomes import Outcomes
from tfrecipe.build.plan import Plan
from tfrecipe.environment.generations import DESCRIPTION, Generations
from tfrecipe.files import walk
from tfrecipe.lockfile.io import read_lock
from tfrecipe.recipe.discovery import is_installed_copy
from tfrecipe.sandbox.command import NONE
from tfrecipe.sources.base import Context
from tfrecipe.stamps import Recording, mark_cacheable, observe
from tfrecipe.store.entry import DAMAGED, Entry

_PACKAGE = Path(__file__).resolve().parent.parent
_DRIVER_DEVICES = ("/dev/nvidiactl", "/dev/dxg")


def record_realize_inputs(
    outcomes: Outcomes, environment: Entry, generations: Generations, context: Context
) -> None:
    """Add the files that a finished `realize` depends on to the stamp that is being recorded.

    Do nothing if the result could change without any file changing.
    """
    if not Recording.current or _may_change_unseen(outcomes.plan, context):
        return
    for name, step in outcomes.plan.steps.items():
        _observe_entry(step.entry, outcomes.statuses[name].has_result)
    _observe_entry(environment, True)
    for path in ("/etc/os-release", *_DRIVER_DEVICES):
        observe(path)
    observe(generations.profile.folder / "tests.json", own=True)
    observe(context.store.home / DAMAGED, own=True)
    record_run_inputs(generations, None, context)


def record_run_inputs(generations: Generations, number: int | None, context: Context) -> None:
    """Add a generation's files and tfrecipe's own code to the stamp being recorded, and allow saving it."""
    if not Recording.current:
        return
    folder = generations.folder(number)
    for path in (folder / DESCRIPTION, folder / "env", context.store.home / "format"):
        observe(path, own=True)
    # An installer rewrites every file, so one file shows an upgrade. In a checkout, any file may change.
    observe(__file__)
    for _, entry in (
        () if (_PACKAGE / "shipped").is_dir() else walk(_PACKAGE, lambda name: "__pycache__" in name)
    ):
        if entry.is_file():
            observe(entry.path)
    mark_cacheable(context.store.home)


def _may_change_unseen(plan: Plan, context: Context) -> bool:
    """Return whether the next run's result could differ even though no recorded file has changed."""
    lock, steps = plan.lock, plan.steps.values()
    return (
        # A host program must be run to identify it, because it may be a shim that picks a version.
        any(step.found for step in steps)
        or (context.settings.sandbox != "off" and any(step.isolation == NONE for step in steps))
        or bool(lock.pending)
        or any(pin.unreachable for node in lock.components.values() for pin in node.externals.values())
        or (
            any(test.gpu for test in lock.tests)
            and machine.has_gpu() != any(map(os.path.exists, _DRIVER_DEVICES))
        )
        or (is_installed_copy(context.recipe_file) and read_lock(context.lock_file) != lock)
    )


def _observe_entry(entry: Entry, present: bool) -> None:
    """Record the directories of all the files that `Entry.exists` looks for.

    That is enough, because removing a file changes its directory.
    """
    folders = {os.path.dirname(name) for name in entry.outline()} if present else set()
    for folder in {*folders, "out"}:
        observe(f"{entry.folder}/{folder}", own=True)
