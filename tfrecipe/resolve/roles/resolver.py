"""Chooses a version and a source for each role that a recipe leaves open. This touches no network."""

from collections.abc import Callable, Collection, Iterator

import attrs
from packaging.utils import canonicalize_name

from tfrecipe import versions
from tfrecipe.catalog.loader import Catalog
from tfrecipe.catalog.providers import Image, supplies
from tfrecipe.catalog.stack import OFFICIAL, WHEEL, Stack
from tfrecipe.catalog.version_ranges import format_range, is_span, overlap, span
from tfrecipe.errors import ConflictError, InputError
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.lockfile.pins import PypiPin
from tfrecipe.recipe.locations import Lines
from tfrecipe.recipe.model import Component, Recipe
from tfrecipe.resolve.roles import candidates
from tfrecipe.resolve.roles.conflicts import CPU, Choice, RoleProblem, explain
from tfrecipe.resolve.roles.expand import ExpandedRecipe, expand_recipe
from tfrecipe.resolve.roles.request import RoleRequest, needs_source
from tfrecipe.resolve.roles.solver import Candidate, stack_with
from tfrecipe.schema.types import NodeName

# Earlier roles get their preference first.
_ORDER = ("tensorflow", "cuda", "cudnn", "python", "gcc", "bazel", "nccl", "jdk", "driver")


@attrs.frozen(kw_only=True)
class Resolution:
    """`filled.recipe` has a source for every role. `base` is the stack less the roles."""

    filled: ExpandedRecipe
    chosen: dict[str, Candidate]
    base: Stack
    wishes: RoleRequest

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
    wishes = RoleRequest(recipe, catalog, locked)
    old = {node.role: node for node in locked.values() if node.role}
    question = _question(wishes, old, upgrades, {*recipe.waive, *excused})
    if (chosen := question.search(candidates.preference).solve()) is None:
        raise explain(question, list(_choices(wishes, question))).error()
    filled = expand_recipe(wishes, chosen, old)
    held = {component.role for component in filled.recipe.components.values()}
    chosen = {role: chosen[role] for role in _ORDER if role in chosen and role in held}
    return Resolution(filled=filled, chosen=chosen, base=question.base, wishes=wishes)


def _question(
    wishes: RoleRequest, old: dict[str, Node], upgrades: Callable[[str], bool], waived: Collection[str]
) -> RoleProblem:
    if (system := wishes.component("system")) and needs_source(system):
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

    return RoleProblem(
        base=wishes.base(),
        domains={
            role: [_as_used(o, role, wishes) for o in domains[role]] for role in sorted(roles, key=turn)
        },
        offers=everything,
        needed=wishes.needed,
        catalog=wishes.catalog,
        waived=waived,
    )


class _Offers(dict[str, list[Candidate]]):
    """Each role's file is read only if its options are looked at."""

    def __init__(self, wishes: RoleRequest, runtime_for: str | None) -> None:
        self.wishes, self.runtime_for = wishes, runtime_for

    def __missing__(self, role: str) -> list[Candidate]:
        if role == "tensorflow" and OFFICIAL in self.wishes.traits:
            found = candidates.wheel_offers(self.wishes.catalog)
        else:
            component = self.wishes.component(role)
            found = candidates.find_candidates(
                role, self.wishes.catalog, self.runtime_for, component.version if component else None
            )
        if (system := self.wishes.component("system")) and not needs_source(system):
            found = [option for option in found if not isinstance(option.supply, Image)]
        self[role] = found
        return found


def _newest_wheel(wishes: RoleRequest) -> str | None:
    known = candidates.matching(
        candidates.wheel_offers(wishes.catalog), "tensorflow", wishes.tensorflow_version, None
    )
    return max((option.version or "" for option in known), key=versions.numbers, default=None)


def _options(
    role: str, wishes: RoleRequest, everything: _Offers, old: Node | None, runtime_for: str | None
) -> list[Candidate]:
    component = wishes.component(role) or Component(role=role)
    wanted = wishes.tensorflow_version if role == "tensorflow" else component.version
    as_stated = candidates.explicit_candidate(role, wanted, component.for_cuda)
    if role == "tensorflow" and (wishes.wheel or (component.prebuilt and needs_source(component))):
        pinned = old and isinstance(old.source, PypiPin) and old.version
        kept = [candidates.explicit_candidate(role, pinned, kept=True)] if pinned else []
        return candidates.matching([*kept, *everything[role]], role, wanted, None) or [as_stated]
    if not needs_source(component):
        return [as_stated]
    if role == "driver" and old and not old.source and old.version == versions.named_version(wanted or "*"):
        return [as_stated]
    kept = candidates.matching(
        [*filter(None, [candidates.locked_candidate(role, old, runtime_for)])],
        role,
        wanted,
        component.for_cuda,
    )
    listed = candidates.matching(everything[role], role, wanted, component.for_cuda)
    if not listed and (other := candidates.conda_fallback(role, wanted, component.for_cuda)):
        listed = [other]
    if not kept and not listed:
        # The driver is the host's, so a version alone says enough of it.
        if role == "driver":
            return [as_stated]
        raise _not_in_catalog(role, wishes, component, everything[role])
    return [*kept, *listed]


def _as_used(option: Candidate, role: str, wishes: RoleRequest) -> Candidate:
    """Where NVIDIA's wheels bring a library, the component of that role serves builds only."""
    if role not in wishes.supplied:
        return option
    return attrs.evolve(option, said={name: text for name, text in option.said.items() if name == "nvcc"})


def _require_image(system: Component) -> None:
    known = [image.version for image in supplies().image]
    if not any(versions.matches(version, system.version or version) for version in known):
        message = f"the catalog has no system {system.version}, only Ubuntu {', '.join(known)}"
        raise InputError("no-source", message, 'Give it one: image = "registry/name:tag".')


def _not_in_catalog(
    role: str, wishes: RoleRequest, component: Component, known: list[Candidate]
) -> ConflictError:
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


def _choices(wishes: RoleRequest, question: RoleProblem) -> Iterator[Choice]:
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
            text = f"{role} {format_range(wanted or '') if is_span(wanted or '') else wanted}"
            text += f" for CUDA {component.for_cuda}" if component.for_cuda else ""
            text += ", the official wheel" if role == "tensorflow" and OFFICIAL in wishes.traits else ""
            yield Choice(subject=role, text=text, place=lines.of_component(wishes.holders[role]))
