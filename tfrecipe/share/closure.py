"""What the store holds of one lock, and which of it may not be passed on."""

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
    """A download or an entry. `restricted` says that its terms forbid passing it on."""

    name: str
    place: Path | Entry
    restricted: bool = False


class RedistributionFilter:
    """Lets restricted things through only on request, and notes their names either way."""

    def __init__(self, is_open: bool) -> None:
        self._is_open = is_open
        self._met: set[str] = set()

    def admits(self, name: str, restricted: bool) -> bool:
        self._met.update([name] if restricted else [])
        return self._is_open or not restricted

    def admitted(self, pieces: Iterable[Artifact]) -> list[Artifact]:
        return [piece for piece in pieces if self.admits(piece.name, piece.restricted)]

    @property
    def passed(self) -> list[str]:
        return sorted(self._met) if self._is_open else []

    @property
    def withheld(self) -> list[str]:
        return [] if self._is_open else sorted(self._met)

    def warn(self, reporter: Reporter) -> None:
        if self.withheld:
            reporter.warn(
                f"left out, because their terms forbid passing them on: {format_list(self.withheld)}. "
                "--restricted includes them, for where your licence reaches"
            )


def restricted_components(recipe: Recipe, lock: Lock) -> set[str]:
    """As the recipe says; else NVIDIA's own installers and archives, and files behind a login."""
    names = set()
    for name, node in lock.components.items():
        files = [file for file in (node.source, *node.updates) if isinstance(file, FilePin)]
        by_hand = any(isinstance(file, UrlPin) and file.manual for file in files)
        by_default = by_hand or (bool(files) and node.role in (*NVIDIA_ROLES, "driver"))
        component = recipe.components.get(Name(name))
        if by_default if not component or component.restricted is None else component.restricted:
            names.add(str(name))
    return names


def input_pieces(plan: Plan, restricted: Collection[str], context: Context) -> list[Artifact]:
    """Those that are in the store. A `path` source is the project's, and not among them."""
    pieces: list[Artifact] = []
    for step in plan.steps.values():
        own = step.node.source.sha256 if isinstance(step.node.source, LocalFilePin) else None
        inputs = [] if step.node.pending else [one for one in inputs_of(step.node, context) if one.id != own]
        pieces += _pieces(inputs, step.name in restricted, context)
        if step.node.build:
            pieces += [
                Artifact(f"a download of Bazel's for {step.name}", file, step.name in restricted)
                for file in map(context.store.download, _bazel_downloads(step, inputs, own, context))
                if file.is_file()
            ]
    if any(step.node.build for step in plan.steps.values()):
        pieces += _pieces(Isolation(context).helper_downloads, False, context)
    # A file that two components share is restricted if either says so.
    return list({piece.place: piece for piece in sorted(pieces, key=lambda piece: piece.restricted)}.values())


def built_steps(plan: Plan, unsandboxed: bool, reporter: Reporter) -> list[Step]:
    if unbuilt := [step.name for step in plan.missing if step.node.build]:
        reporter.warn(
            f"not built in this store, and so left out: {format_list(unbuilt)}. Run `tfrecipe realize`"
        )
    steps = [step for step in plan.steps.values() if step.node.build and step.name in plan.present]
    if loose := [step.name for step in steps if step.isolation == NONE and not unsandboxed]:
        reporter.warn(
            f"built without a sandbox, and so left out: {format_list(loose)}. --unsandboxed includes them"
        )
    return [step for step in steps if step.name not in loose]


def result_pieces(steps: Iterable[Step], restricted: Collection[str]) -> list[Artifact]:
    return [Artifact(step.name, step.entry, step.name in restricted) for step in steps]


def _pieces(inputs: Iterable[Fetchable], restricted: bool, context: Context) -> Iterator[Artifact]:
    for one in inputs:
        if one.is_fetched(context.store):
            yield from (Artifact(one.name, part, restricted) for part in one.parts(context.store))


def _bazel_downloads(step: Step, inputs: list[Fetchable], own: str | None, context: Context) -> list[Sha256]:
    """Exactly those that a fetch found it to need; without one, those that the build had at hand."""
    found = needed_downloads(step.entry.key, context.store)
    if found is None and step.entry.exists() and uses_bazel(step.node):
        found = [Sha256(token) for token in step.entry.uses if len(token) == 64]
    return sorted(set(found or ()) - {own, *(one.id for one in inputs)})
