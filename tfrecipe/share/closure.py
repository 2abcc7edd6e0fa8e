"""Collect the downloads and results that the store holds for a lock, and mark the restricted ones."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import attrs

from tfrecipe.build.isolation import Isolation
from tfrecipe.build.plan import Plan, Step
from tfrecipe.catalog.roles import NVIDIA_ROLES
from tfrecipe.digest import Sha256
from tfrecipe.lockfile.model import Lock
from tfrecipe.lockfile.pins import FilePin, LocalFilePin, UrlPin
from tfrecipe.recipe.model import Recipe
from tfrecipe.reporter import Reporter
from tfrecipe.sandbox.command import NONE
from tfrecipe.schema.types import Name
from tfrecipe.sources.base import Context, Fetchable
from tfrecipe.sources.bazel.needed_downloads import needed_downloads
from tfrecipe.sources.bazel.scan import uses_bazel
from tfrecipe.sources.kinds import inputs_of
from tfrecipe.store.store import Entry
from tfrecipe.text import format_list


@attrs.frozen
class Artifact:
    """Names a download or an entry to share. `restricted` means that its licence forbids redistribution."""

    name: str
    place: Path | Entry
    restricted: bool = False


class RedistributionFilter:
    """Admits restricted artifacts only on request, and records their names either way."""

    def __init__(self, allow_restricted: bool) -> None:
        self._allow_restricted = allow_restricted
        self._restricted_names: set[str] = set()

    def admits(self, name: str, restricted: bool) -> bool:
        """Return whether an artifact may be shared, and record its name if it is restricted."""
        self._restricted_names.update([name] if restricted else [])
        return self._allow_restricted or not restricted

    def filter(self, artifacts: Iterable[Artifact]) -> list[Artifact]:
        """Return the artifacts that may be shared."""
        return [artifact for artifact in artifacts if self.admits(artifact.name, artifact.restricted)]

    @property
    def passed(self) -> list[str]:
        """List the restricted artifacts that were admitted."""
        return sorted(self._restricted_names) if self._allow_restricted else []

    @property
    def withheld(self) -> list[str]:
        """List the restricted artifacts that were left out."""
        return [] if self._allow_restricted else sorted(self._restricted_names)

    def warn(self, reporter: Reporter) -> None:
        """Warn about the artifacts that were left out, if there are any."""
        if self.withheld:
            reporter.warn(
                f"left out, because their terms forbid passing them on: {format_list(self.withheld)}. "
                "--restricted includes them, for where your licence reaches"
            )


def restricted_components(recipe: Recipe, lock: Lock) -> set[str]:
    """Return the names of the components that may not be redistributed.

    A component's `restricted` key decides. By default, NVIDIA's installers and archives and files behind a
    login are restricted.
    """
    names = set()
    for name, node in lock.components.items():
        files = [file for file in (node.source, *node.updates) if isinstance(file, FilePin)]
        by_hand = any(isinstance(file, UrlPin) and file.manual for file in files)
        by_default = by_hand or (bool(files) and node.role in (*NVIDIA_ROLES, "driver"))
        component = recipe.components.get(Name(name))
        if by_default if not component or component.restricted is None else component.restricted:
            names.add(str(name))
    return names


def input_artifacts(plan: Plan, restricted: Collection[str], context: Context) -> list[Artifact]:
    """List the plan's inputs that are in the store. A `path` source is a project file, and is not listed."""
    artifacts: list[Artifact] = []
    for step in plan.steps.values():
        own = step.node.source.sha256 if isinstance(step.node.source, LocalFilePin) else None
        inputs = (
            []
            if step.node.pending
            else [fetchable for fetchable in inputs_of(step.node, context) if fetchable.id != own]
        )
        artifacts += _fetched_artifacts(inputs, step.name in restricted, context)
        if step.node.build:
            artifacts += [
                Artifact(f"a download of Bazel's for {step.name}", file, step.name in restricted)
                for file in map(context.store.download, _bazel_downloads(step, inputs, own, context))
                if file.is_file()
            ]
    if any(step.node.build for step in plan.steps.values()):
        artifacts += _fetched_artifacts(Isolation(context).helper_downloads, False, context)
    # A file that two components share is restricted if either says so.
    return list(
        {
            artifact.place: artifact
            for artifact in sorted(artifacts, key=lambda artifact: artifact.restricted)
        }.values()
    )


def built_steps(plan: Plan, unsandboxed: bool, reporter: Reporter) -> list[Step]:
    """List the plan's builds whose results can be shared, and warn about the others.

    A result that was built without a sandbox is included only with `unsandboxed`.
    """
    if unbuilt := [step.name for step in plan.missing if step.node.build]:
        reporter.warn(
            f"not built in this store, and so left out: {format_list(unbuilt)}. Run `tfrecipe realize`"
        )
    steps = [step for step in plan.steps.values() if step.node.build and step.name in plan.present]
    if excluded := [step.name for step in steps if step.isolation == NONE and not unsandboxed]:
        reporter.warn(
            f"built without a sandbox, and so left out: {format_list(excluded)}. --unsandboxed includes them"
        )
    return [step for step in steps if step.name not in excluded]


def result_artifacts(steps: Iterable[Step], restricted: Collection[str]) -> list[Artifact]:
    """Return the steps' results as artifacts, marking those named in `restricted`."""
    return [Artifact(step.name, step.entry, step.name in restricted) for step in steps]


def _fetched_artifacts(inputs: Iterable[Fetchable], restricted: bool, context: Context) -> Iterator[Artifact]:
    for fetchable in inputs:
        if fetchable.is_fetched(context.store):
            yield from (Artifact(fetchable.name, part, restricted) for part in fetchable.parts(context.store))


def _bazel_downloads(step: Step, inputs: list[Fetchable], own: str | None, context: Context) -> list[Sha256]:
    """List the Bazel downloads that a fetch found a step to need.

    If no fetch recorded them, list the downloads that were available to the build.
    """
    found = needed_downloads(step.entry.key, context.store)
    if found is None and step.entry.exists() and uses_bazel(step.node):
        found = [Sha256(token) for token in step.entry.uses if len(token) == 64]
    return sorted(set(found or ()) - {own, *(fetchable.id for fetchable in inputs)})
