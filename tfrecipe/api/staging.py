"""What the login node does for builds that will run elsewhere, and offline."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import attrs

from tfrecipe.api.fetching import declared_downloads, load_bazel_build
from tfrecipe.api.fitness import refuse_without_room
from tfrecipe.build import plan as planning
from tfrecipe.build.executor import Executor
from tfrecipe.build.fetching import fetch_all
from tfrecipe.build.isolation import Isolation
from tfrecipe.build.plan import FAILED, PLANNED, Plan, Step
from tfrecipe.errors import FetchError, MachineError, TfrecipeError
from tfrecipe.sandbox.job import HOST, NONE
from tfrecipe.schema.values import NodeName
from tfrecipe.sources.base import Context
from tfrecipe.sources.kinds import scratch_copy
from tfrecipe.store.profile import Profile


class Unprobed(Isolation):
    """What the login node can do says nothing of the others, so a plan for them takes the best case."""

    @cached_property
    def kind(self) -> str:
        return NONE if self.context.settings.sandbox == "off" else HOST

    @property
    def bwrap(self) -> Path | None:
        raise AssertionError("a build was started under an isolation that was only assumed")

    def _host_bwrap_works(self) -> bool:
        return False


def stage(plan: Plan, builds: Sequence[Step], isolation: Isolation, context: Context) -> None:
    """Fetch, unpack and try the patches here, so that no fault of theirs has to wait in the queue."""
    local: dict[NodeName, Step] = {}
    for step in plan.missing:
        if not step.isolation and all(seen.status != PLANNED or seen.name in local for seen in step.sees):
            local[step.name] = step
    here = attrs.evolve(plan, steps=local, rebuilds=[])
    refuse_without_room(here, context)
    nodes = {step.name: step.node for step in (*plan.missing, *builds)}
    fetch_all(list(planning.missing_inputs(nodes.values(), context)), context, nodes)
    _fetch_helper(isolation, context)
    for step in (step for step in builds if step.node.patches):
        try:
            with scratch_copy(step.name, step.node, context):
                pass
        except TfrecipeError as error:
            step.status, error.message = FAILED, f"{step.name}: {error.message}"
            error.details["component"] = step.name
            raise
    Executor(here, isolation, Profile(context.store, context.recipe_file), context).run()


def _fetch_helper(isolation: Isolation, context: Context) -> None:
    """Even where this machine has a bubblewrap, since the nodes may not."""
    try:
        fetch_all([file for file in isolation.helper_inputs() if not file.is_fetched(context.store)], context)
    except FetchError as error:
        if not shutil.which("bwrap"):
            error.hint += "\nThis is bubblewrap, which isolates builds; one on PATH would do as well."
            raise
        context.reporter.warn("bubblewrap could not be fetched, so the nodes must have their own")


def fetch_for_bazel(plan: Plan, step: Step, assumed: Isolation, context: Context) -> None:
    """Bazel loads the build here, in this machine's own sandbox, and is given what it asks for."""
    isolation = Isolation(context)
    isolation.elsewhere = assumed.elsewhere
    try:
        load_bazel_build(plan.lock, step.name, isolation, context)
    except TfrecipeError as error:
        if not (isinstance(error, MachineError) and error.code == "no-sandbox"):
            step.status = FAILED
            raise
        context.reporter.warn(
            f"Bazel cannot load {step.name} here ({error.message}), so all that its source declares is "
            "fetched. The job fails if it needs a download that only another one declares."
        )
        for download in declared_downloads(step.name, step.node, context):
            with suppress(FetchError):  # most are never needed, and the job names those that are
                download.fetch(context)
