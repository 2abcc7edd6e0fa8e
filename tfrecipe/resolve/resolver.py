"""Chooses a version and a source for each role that a recipe leaves open. This touches no network."""

from collections.abc import Callable, Collection, Iterator

import attrs
from packaging.utils import canonicalize_name

from tfrecipe import versions
from tfrecipe.catalog.loading import Catalog
from tfrecipe.catalog.spans import is_span, overlap, span, spoken
from tfrecipe.catalog.stack import OFFICIAL, WHEEL, Stack
from tfrecipe.catalog.supplies import Image, supplies
from tfrecipe.errors import ConflictError, InputError
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.lockfile.pins import PypiPin
from tfrecipe.recipe.lines import Lines
from tfrecipe.recipe.model import Component, Recipe
from tfrecipe.resolve import offers
from tfrecipe.resolve.conflicts import CPU, Choice, Question, explain
from tfrecipe.resolve.filling import Filled, fill
from tfrecipe.resolve.search import Option, stack_with
from tfrecipe.resolve.wishes import Wishes, is_open
from tfrecipe.schema.values import NodeName

# Earlier roles get their preference first.
_ORDER = ("tensorflow", "cuda", "cudnn", "python", "gcc", "bazel", "nccl", "jdk", "driver")


@attrs.frozen(kw_only=True)
class Resolution:
    """`filled.recipe` has a source for every role. `base` is the stack less the roles."""

    filled: Filled
    chosen: dict[str, Option]
    base: Stack
    wishes: Wishes

    @property
    def stack(self) -> Stack:
        return stack_with(self.base, self.chosen)


def resolve(
    recipe: Recipe,
    catalog: Catalog,
    previous: Lock | None = None,
    upgrades: Callable[[str], bool] = lambda name: False,
    excused: Collection[str] = (),
) -> Resolution:
    """Raises ConflictError. `excused` rules are passed over, like the waived ones."""
    nodes = previous.components if previous else {}
    locked = {str(name): node for name, node in nodes.items() if not upgrades(name)}
    wishes = Wishes(recipe, catalog, locked)
    old = {node.role: node for node in locked.values() if node.role}
    question = _question(wishes, old, upgrades, {*recipe.waive, *excused})
    if (chosen := question.search(offers.preference).solve()) is None:
        raise explain(question, list(_choices(wishes, question))).error()
    filled = fill(wishes, chosen, old)
    held = {component.role for component in filled.recipe.components.values()}
    chosen = {role: chosen[role] for role in _ORDER if role in chosen and role in held}
    return Resolution(filled=filled, chosen=chosen, base=question.base, wishes=wishes)


def _question(
    wishes: Wishes, old: dict[str, Node], upgrades: Callable[[str], bool], waived: Collection[str]
) -> Question:
    if (system := wishes.component("system")) and is_open(system):
        _require_image(system)
    runtime_for = None if wishes.compiles or WHEEL not in wishes.traits else _newest_wheel(wishes)
    roles = [role for role in _ORDER if role in wishes.holders or role in wishes.needed]
    everything = _Offers(wishes, runtime_for)
    domains = {role: _options(role, wishes, everything, old.get(role), runtime_for) for role in roles}

    def turn(role: str) -> int:
        """What is upgraded chooses before what is pinned, and that before what is new."""
        if role == "tensorflow" or upgrades(wishes.holders.get(role, NodeName(role))):
            return 0
        return 1 if any(option.kept for option in domains[role]) else 2

    return Question(
        base=wishes.base(),
        domains={
            role: [_as_used(o, role, wishes) for o in domains[role]] for role in sorted(roles, key=turn)
        },
        offers=everything,
        needed=wishes.needed,
        catalog=wishes.catalog,
        waived=waived,
    )


class _Offers(dict[str, list[Option]]):
    """Each role's file is read only if its options are looked at."""

    def __init__(self, wishes: Wishes, runtime_for: str | None) -> None:
        self.wishes, self.runtime_for = wishes, runtime_for

    def __missing__(self, role: str) -> list[Option]:
        if role == "tensorflow" and OFFICIAL in self.wishes.traits:
            found = offers.wheel_offers(self.wishes.catalog)
        else:
            component = self.wishes.component(role)
            found = offers.offers(
                role, self.wishes.catalog, self.runtime_for, component.version if component else None
            )
        if (system := self.wishes.component("system")) and not is_open(system):
            found = [option for option in found if not isinstance(option.supply, Image)]
        self[role] = found
        return found


def _newest_wheel(wishes: Wishes) -> str | None:
    known = offers.matching(
        offers.wheel_offers(wishes.catalog), "tensorflow", wishes.tensorflow_version, None
    )
    return max((option.version or "" for option in known), key=versions.numbers, default=None)


def _options(
    role: str, wishes: Wishes, everything: _Offers, old: Node | None, runtime_for: str | None
) -> list[Option]:
    component = wishes.component(role) or Component(role=role)
    wanted = wishes.tensorflow_version if role == "tensorflow" else component.version
    as_stated = offers.stated(role, wanted, component.for_cuda)
    if role == "tensorflow" and (wishes.wheel or (component.prebuilt and is_open(component))):
        pinned = old and isinstance(old.source, PypiPin) and old.version
        kept = [offers.stated(role, pinned, kept=True)] if pinned else []
        return offers.matching([*kept, *everything[role]], role, wanted, None) or [as_stated]
    if not is_open(component):
        return [as_stated]
    if role == "driver" and old and not old.source and old.version == versions.named_version(wanted or "*"):
        return [as_stated]
    kept = offers.matching(
        [*filter(None, [offers.kept_option(role, old, runtime_for)])], role, wanted, component.for_cuda
    )
    listed = offers.matching(everything[role], role, wanted, component.for_cuda)
    if not listed and (other := offers.unlisted(role, wanted, component.for_cuda)):
        listed = [other]
    if not kept and not listed:
        # The driver is the host's, so a version alone says enough of it.
        if role == "driver":
            return [as_stated]
        raise _not_in_catalog(role, wishes, component, everything[role])
    return [*kept, *listed]


def _as_used(option: Option, role: str, wishes: Wishes) -> Option:
    """Where NVIDIA's wheels bring a library, the component of that role serves builds only."""
    if role not in wishes.supplied:
        return option
    return attrs.evolve(option, said={name: text for name, text in option.said.items() if name == "nvcc"})


def _require_image(system: Component) -> None:
    known = [image.version for image in supplies().image]
    if not any(versions.matches(version, system.version or version) for version in known):
        message = f"the catalog has no system {system.version}, only Ubuntu {', '.join(known)}"
        raise InputError("no-source", message, 'Give it one: image = "registry/name:tag".')


def _not_in_catalog(role: str, wishes: Wishes, component: Component, known: list[Option]) -> ConflictError:
    wanted, name = component.version or "", wishes.holders.get(role, role)
    low = span(wanted)[0][0] if is_span(wanted) and span(wanted) else ()
    names = sorted({option.label(role) for option in known if option.version}, key=versions.numbers)
    below = [text for text in names if versions.numbers(text) < low]
    same = [text for text in names if wanted and versions.matches(text.partition("+")[0], wanted)]
    nearest = same[-6:] or [*below[-2:], *names[len(below) :][:2]]
    what = "source archive of tensorflow" if role == "tensorflow" else role
    built_for = f" for CUDA {component.for_cuda}" if component.for_cuda else ""
    place = Lines(wishes.recipe.path).of_component(name)
    message = f"{f'{place}: ' if place else ''}the catalog has no {what} {wanted}{built_for}"
    hint = f"The nearest are {', '.join(nearest)}. " if nearest else ""
    if role == "tensorflow" and any(
        is_span(wanted) and overlap(r, wanted) for r in wishes.catalog.wheel_releases()
    ):
        hint += "Its official wheel needs `prebuilt = true`. "
    hint += "Or give the component a source, such as `urls` with `sha256`."
    return ConflictError("not-in-catalog", message, hint, role=role, nearest={role: nearest})


def _choices(wishes: Wishes, question: Question) -> Iterator[Choice]:
    """The target and the packages first, so that of two equal stories the one about roles is told."""
    target, lines = wishes.recipe.target, Lines(wishes.recipe.path)
    yield Choice(subject="glibc", text=f"glibc {target.glibc}", place=lines.of(("target", "glibc")))
    if target.cpu:
        yield Choice(subject=CPU, text=f"cpu {target.cpu}", place=lines.of(("target", "cpu")))
    for name, requirement in wishes.requirements():
        if (project := canonicalize_name(requirement.name)) in question.base.versions:
            yield Choice(subject=project, text=str(requirement), place=lines.of(("components", name, "pypi")))
    for card in question.base.cards:
        key = "gpus" if card.name else "compute_capabilities"
        yield Choice(subject=card.capability, text=str(card), place=lines.of(("target", key)))
    for role in reversed(_ORDER):
        if component := wishes.component(role):
            wanted = wishes.tensorflow_version if role == "tensorflow" else component.version
            text = f"{role} {spoken(wanted or '') if is_span(wanted or '') else wanted}"
            text += f" for CUDA {component.for_cuda}" if component.for_cuda else ""
            text += ", the official wheel" if role == "tensorflow" and OFFICIAL in wishes.traits else ""
            yield Choice(subject=role, text=text, place=lines.of_component(wishes.holders[role]))
