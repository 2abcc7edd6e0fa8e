"""Implement `tfrecipe why`, which explains why a component or package is in a lock at its version."""

import re
from collections.abc import Iterator

import attrs
from packaging.requirements import InvalidRequirement
from packaging.utils import canonicalize_name

from tfrecipe import versions
from tfrecipe.api.edit.packages import package_of
from tfrecipe.api.session import load, open_context
from tfrecipe.catalog.from_lock import package_terms, stack_of
from tfrecipe.catalog.loader import Catalog, load_catalog
from tfrecipe.catalog.model import REFUSE
from tfrecipe.catalog.rules import Limit, check_rules, limits_on
from tfrecipe.catalog.stack import Stack
from tfrecipe.catalog.version_ranges import format_range, overlap
from tfrecipe.errors import InputError
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.lockfile.node_names import generated_for, is_generated, requirer
from tfrecipe.lockfile.pins import CondaPin, Override, PypiPin
from tfrecipe.prefix.legacy_metadata import parse_requirement
from tfrecipe.prefix.python import TargetPython
from tfrecipe.recipe.locations import Lines
from tfrecipe.recipe.model import Component, Recipe
from tfrecipe.recipe.requirement_line import Requirements
from tfrecipe.reporter import Reporter
from tfrecipe.resolve.ensure_lock import LockMode, ensure_lock
from tfrecipe.resolve.pypi.metadata import cached_metadata
from tfrecipe.resolve.roles import candidates
from tfrecipe.schema.types import Name, NodeName
from tfrecipe.sources.base import Context
from tfrecipe.text import suggestion


@attrs.frozen(kw_only=True)
class WhyResult:
    """Holds the answer of `why`.

    `limits` are the bounds that rules put on the version. `needed_by` has a dependency chain from each
    top-level component that leads to it.
    """

    name: str
    version: str | None
    reasons: list[str]
    limits: list[Limit]
    needed_by: list[list[str]]


def why(argument: str | None, name: str, reporter: Reporter) -> WhyResult:
    """Explain why a component, role or package is in a recipe's lock, and why it has its version."""
    recipe = load(argument)
    with open_context(recipe.path, reporter) as context:
        lock = ensure_lock(recipe, context, LockMode.ALLOW_STALE)
        catalog = load_catalog(context.settings.catalogs)
        stack, nodes = stack_of(lock, catalog), lock.components
        holders = [other for other, node in nodes.items() if name.lower() in (other.lower(), node.role)]
        if holders:
            node, term = nodes[holders[0]], nodes[holders[0]].role or name
            version, reasons = (
                node.version,
                list(_component_reasons(holders[0], node, recipe, stack, lock, catalog)),
            )
        elif excluded := _exclusions(name, lock):
            version, term, reasons = None, name, ["it is not in the lock", *excluded]
        else:
            holders, version = _components_containing(name, recipe, lock)
            term = next(iter(package_terms(canonicalize_name(name), "0")[0]))
            reasons = list(_package_reasons(name, holders, recipe, lock, context))
    return WhyResult(
        name=name,
        version=version,
        reasons=reasons,
        limits=list(limits_on(term, stack, catalog, lock.waive)),
        needed_by=[list(chain) for holder in holders for chain in lock.graph.chains_to(holder)],
    )


def _exclusions(name: str, lock: Lock) -> list[str]:
    """Return who requires a package that the recipe excludes. The list is empty if some component has it."""
    project = canonicalize_name(name)
    if any(project == canonicalize_name(p) for node in lock.components.values() for p in node.packages()):
        return []
    return [
        str(override) for override in _overrides(lock) if override.project == project and not override.used
    ]


def _overrides(lock: Lock) -> list[Override]:
    pins = (node.source for node in lock.components.values() if isinstance(node.source, PypiPin))
    return sorted({override for pin in pins for override in pin.overrides})


def _components_containing(name: str, recipe: Recipe, lock: Lock) -> tuple[list[NodeName], str]:
    """Return the components that contain a package, or NVIDIA's wheel for a role, and its version."""
    found = {
        other: version
        for other, node in lock.components.items()
        for package, version in node.packages().items()
        if canonicalize_name(name) in (canonicalize_name(package), *package_terms(package, version)[0])
    }
    if not found:
        known = {
            *lock.components,
            *(package for node in lock.components.values() for package in node.packages()),
        }
        raise InputError(
            "no-component", f"{recipe.name} has no component or package '{name}'{suggestion(name, known)}"
        )
    return list(found), next(iter(found.values()))


def _component_reasons(
    name: str, node: Node, recipe: Recipe, stack: Stack, lock: Lock, catalog: Catalog
) -> Iterator[str]:
    component = recipe.components.get(Name(name))
    lines = [
        line
        for owner, stated in recipe.requirements.items()
        for line in stated.lines
        if line.source and line.source.label in (name, name.rpartition("-")[0])
        if NodeName(owner) in lock.components and name in lock.components[NodeName(owner)].run_needs
    ]
    if not component and lines:
        yield from (f"{line.where} asks for it, and gives its source" for line in lines)
    elif not component:
        yield "the recipe does not name it; it was added for what needs it"
    else:
        asked = ", ".join(filter(None, [component.version, component.rev, *component.pypi, *component.conda]))
        exact = ", and gives its source" if component.urls or component.path or component.git else ""
        yield f"{Lines(recipe.path).of_component(name)} asks for {asked or 'it'}{exact}"
    if node.catalog:
        yield f"its source is the catalog's, with the hash from {node.catalog}"
    elif isinstance(node.source, CondaPin | PypiPin):
        registry = "PyPI"
        if isinstance(node.source, CondaPin):
            registry = " and ".join(sorted({file.channel or "conda-forge" for file in node.source.files}))
        yield f"it comes from {registry}, and stays pinned until `tfrecipe lock --upgrade {name}`"
    yield from map(str, node.source.overrides if isinstance(node.source, PypiPin) else ())
    if not node.role or not node.version or node.role not in stack.versions:
        return
    release = stack.versions.get("tensorflow")
    if node.role != "tensorflow" and (tested := getattr(catalog.tested(release), node.role, None)):
        verb = "is" if overlap(node.version, tested) else "is not"
        yield f"it {verb} what tensorflow {release} was tested with: {format_range(tested)}"
    if not (component and component.source_keys):
        yield from _why_not_newer(node.role, node.version, component or Component(), stack, lock, catalog)


def _why_not_newer(
    role: str, version: str, asked: Component, stack: Stack, lock: Lock, catalog: Catalog
) -> Iterator[str]:
    """Say why no newer version of a role was chosen."""
    listed = (
        candidates.wheel_candidates(catalog) if asked.prebuilt else candidates.find_candidates(role, catalog)
    )
    matching = candidates.matching(listed, role, asked.version, asked.for_cuda)
    newer = [
        candidate
        for candidate in matching
        if versions.numbers(candidate.version or "") > versions.numbers(version)
    ]
    newer.sort(key=lambda candidate: versions.numbers(candidate.version or ""))
    refusals = {}
    for candidate in newer:
        found = check_rules(stack.with_versions(candidate.versions), catalog, lock.waive)
        if not (
            refused := [
                finding for finding in found if finding.level == REFUSE and role in finding.components
            ]
        ):
            yield f"{candidate.label(role)} is newer and would fit, but a tested or pinned one goes first"
            return
        refusals[candidate.label(role)] = refused[0]
    for label, finding in list(refusals.items())[:1]:
        yield f"nothing newer fits, as with {label}: {finding.headline}"
    if not newer:
        yield "the catalog has nothing newer" + (f" within {asked.version}" if asked.version else "")


def _package_reasons(
    name: str, holders: list[NodeName], recipe: Recipe, lock: Lock, context: Context
) -> Iterator[str]:
    def names_package(spec: str) -> bool:
        return canonicalize_name(name) in package_terms(package_of(spec), "0")[0] or package_of(
            spec
        ) == package_of(name)

    project, requirers = str(canonicalize_name(name)), set()
    # These are the requirements on the package that were set aside, and its own.
    overrides = [o for o in _overrides(lock) if project in (o.project, o.by.split()[0])]
    replaced = {override.by for override in overrides if override.project == project}
    for holder in holders:
        node, component = lock.components[holder], recipe.components.get(Name(holder), Component())
        direct = [spec for spec in (*component.pypi, *component.conda) if names_package(spec)]
        stated = recipe.requirements.get(Name(holder), Requirements())
        places: dict[str | None, str] = {line.spec: line.where for line in stated.lines}
        for spec in direct:
            yield f"{places.get(spec) or Lines(recipe.path).of_component(holder)} asks for {spec}"
        owner = lock.components.get(requirer(holder), node)
        requirers |= {
            f"the wheel of {generated_for(holder)} requires {s}" for s in owner.requires if names_package(s)
        }
        for file in node.source.files if isinstance(node.source, PypiPin) else ():
            if file.project == project and file.index:
                requirers.add(f"it comes from the index at {file.index.location}")
            # A wheel's metadata is known only if these packages were solved with this store.
            facts = cached_metadata(file.sha256, context.store)
            specs = [spec for spec in (facts and facts.requires) or () if names_package(spec)]
            requirers |= {
                f"{file.project} {file.version} requires {spec}"
                for spec in specs
                if _requirement_applies(spec, component, lock)
                and f"{file.project} {file.version}" not in replaced
            }
        if not direct:
            yield f"it is among the packages that {holder} brings"
        constraints = recipe.pypi_options_of(node.group).constraints if not is_generated(holder) else ()
        requirers |= {f"the constraints require {spec}" for spec in constraints if names_package(spec)}
    yield from sorted(requirers)
    yield from map(str, overrides)


def _requirement_applies(spec: str, component: Component, lock: Lock) -> bool:
    """Return whether a requirement applies to the target.

    A requirement of an extra counts only if the component names an extra.
    """
    has_extra = any("[" in asked for asked in component.pypi)
    extras = re.findall(r"""extra *== *['"](.+?)['"]""", spec) if has_extra else []
    try:
        return not lock.python or TargetPython(lock.python.minor, lock.target.glibc).applies(
            parse_requirement(spec), extras
        )
    except InvalidRequirement:
        return True
