"""Prepare, on the login node, the inputs of builds that will run offline on compute nodes."""

import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import attrs

from tfrecipe.build.bazel_fetch import declared_downloads, load_bazel_build
from tfrecipe.build.fetch import fetch_all
from tfrecipe.build.isolation import Isolation
from tfrecipe.build.local_backend import LocalBackend
from tfrecipe.build.outcomes import Outcomes
from tfrecipe.build.plan import Plan, Step, missing_inputs
from tfrecipe.build.preflight import require_resources
from tfrecipe.errors import FetchError, MachineError, TfrecipeError, blaming
from tfrecipe.sandbox.command import HOST, NONE
from tfrecipe.schema.types import NodeName
from tfrecipe.sources.base import Context
from tfrecipe.sources.kinds import scratch_copy


class AssumedIsolation(Isolation):
    """Assumes that the compute nodes have a working sandbox, for planning only.

    What the login node can do says nothing about the other nodes.
    """

    @cached_property
    def kind(self) -> str:
        """Return the best isolation that the settings allow, without probing this machine."""
        return NONE if self.context.settings.sandbox == "off" else HOST

    @property
    def bwrap(self) -> Path | None:
        """Raise `AssertionError`, because no build may start under an assumed isolation."""
        raise AssertionError("a build was started under an isolation that was only assumed")

    def _host_bwrap_works(self) -> bool:
        return False


def prefetch(
    plan: Plan, missing: Collection[NodeName], builds: Sequence[Step], isolation: Isolation, context: Context
) -> Outcomes:
    """Fetch, unpack and try the patches here, so that their errors need not wait in Slurm's queue.

    `missing` names the steps that have no result yet. The outcomes are those of the unpacked steps.
    """
    unmade = [step for step in plan.steps.values() if step.name in missing]
    local: dict[NodeName, Step] = {}
    for step in unmade:
        if not step.isolation and all(
            need.name not in missing or need.name in local for need in step.build_inputs
        ):
            local[step.name] = step
    here = attrs.evolve(
        plan,
        steps=local,
        missing=tuple(local.values()),
        rebuilds=(),
        present=frozenset(),
        substituted=frozenset(),
    )
    require_resources(here, context)
    nodes = {step.name: step.node for step in (*unmade, *builds)}
    fetch_all(list(missing_inputs(nodes.values(), context)), context, nodes)
    _fetch_helper(isolation, context)
    for step in (step for step in builds if step.node.patches):
        with blaming(step.name), scratch_copy(step.name, step.node, context):
            pass
    return LocalBackend(isolation, context).run(here)


def _fetch_helper(isolation: Isolation, context: Context) -> None:
    """Fetch bubblewrap even if this machine has its own, since the nodes may not."""
    try:
        fetch_all([file for file in isolation.helper_inputs() if not file.is_fetched(context.store)], context)
    except FetchError as error:
        if not shutil.which("bwrap"):
            error.hint += "\nThis is bubblewrap, which isolates builds; one on PATH would do as well."
            raise
        context.reporter.warn("bubblewrap could not be fetched, so the nodes must have their own")


def fetch_for_bazel(plan: Plan, step: Step, assumed: Isolation, context: Context) -> None:
    """Fetch a Bazel build's downloads, by having Bazel load the build in the login node's own sandbox."""
    isolation = Isolation(context)
    isolation.elsewhere = assumed.elsewhere
    try:
        load_bazel_build(plan.lock, step.name, isolation, context)
    except TfrecipeError as error:
        if not (isinstance(error, MachineError) and error.code == "no-sandbox"):
            error.details.setdefault("component", step.name)
            raise
        context.reporter.warn(
            f"Bazel cannot load {step.name} here ({error.message}), so all that its source declares is "
            "fetched. The job fails if it needs a download that only another one declares."
        )
        for download in declared_downloads(step.name, step.node, context):
            with suppress(FetchError):  # most are never needed, and the job names any that it lacks
                download.fetch(context)
