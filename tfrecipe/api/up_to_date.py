"""What a finished `realize` or a `run` rests on in the store and the machine, for their stamps."""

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
    if not Recording.current:
        return
    folder = generations.folder(number)
    for path in (folder / DESCRIPTION, folder / "env", context.store.home / "format"):
        observe(path, own=True)
    # An installer writes every file anew. In a checkout, any one may change.
    observe(__file__)
    for _, entry in (
        () if (_PACKAGE / "shipped").is_dir() else walk(_PACKAGE, lambda name: "__pycache__" in name)
    ):
        if entry.is_file():
            observe(entry.path)
    mark_cacheable(context.store.home)


def _may_change_unseen(plan: Plan, context: Context) -> bool:
    """Whether the next run must ask more than the file system."""
    lock, steps = plan.lock, plan.steps.values()
    return (
        # Only running a host's program tells what it is: it may be a shim that picks a version.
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
    """Removing a file changes its folder. These are the folders of all that `Entry.exists` looks for."""
    folders = {os.path.dirname(name) for name in entry.outline()} if present else set()
    for folder in {*folders, "out"}:
        observe(f"{entry.folder}/{folder}", own=True)
