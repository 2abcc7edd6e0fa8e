"""Builds one project's wheel while locking, because only the wheel says what the project requires."""

from pathlib import Path

from tfrecipe.build.isolation import Isolation
from tfrecipe.build.local_backend import LocalBackend
from tfrecipe.build.plan import PlanOptions, make_plan
from tfrecipe.errors import BuildError
from tfrecipe.lockfile.model import Lock
from tfrecipe.machine import require_linux
from tfrecipe.schema.types import NodeName
from tfrecipe.sources.base import Context


def build_wheel(lock: Lock, name: NodeName, context: Context) -> Path:
    """Build a node as `realize` would, so that `realize` reuses the result, and return its wheel."""
    require_linux()
    isolation = Isolation(context)
    plan = make_plan(lock, isolation, context, PlanOptions(only=(name,), run_needs=False))
    LocalBackend(isolation, context).run(plan).raise_on_failure()
    entry = plan.steps[name].entry
    if not (wheels := [*entry.wheels, *entry.editable_wheels]):
        raise BuildError("build-failed", f"{name} made no wheel", "Check its build backend.")
    return wheels[0]
