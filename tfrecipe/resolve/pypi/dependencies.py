"""Turns declared requirements into the solver's, with the recipe's overrides, exclusions and constraints."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from functools import cache, cached_property
from typing import NamedTuple

import attrs
from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tfrecipe.lockfile.pins import Override
from tfrecipe.prefix.legacy_metadata import parse_requirement
from tfrecipe.prefix.python import TargetPython
from tfrecipe.recipe.pypi_options import closest_match
from tfrecipe.resolve.pypi.release import Release
from tfrecipe.resolve.pypi.request import PypiRequest
from tfrecipe.schema.types import PypiSpec
from tfrecipe.sources.pypi import is_exact


class Identifier(NamedTuple):
    """Identifies a project with the extras and the cut-off date that it is required with.

    Extras add requirements, and the cut-off is passed on to the requirements. Each such identifier requires
    the very file chosen for the plain project, so all identifiers of a project agree.
    """

    project: str
    extras: tuple[str, ...] = ()
    cutoff: date | None = None


@attrs.frozen(cache_hash=True)
class Dependency:
    """Holds one requirement as the solver sees it. `by` names the release or the request that has it."""

    use: Identifier
    by: str
    specifier: SpecifierSet = attrs.Factory(SpecifierSet)
    cutoff: date | None = None
    exactly: Release | None = None
    # The requiring release, if the rules know its project: they may narrow its declared requirements.
    parent_release: tuple[tuple[str, str], ...] = ()
    # The requirement as it was declared, and the option of the recipe that this comes from, if any.
    spec: str = ""
    option: str | None = None

    @cached_property
    def is_pinned(self) -> bool:
        """Whether only one version can meet the requirement."""
        return bool(self.exactly) or is_exact(self.specifier)


class UnreadableError(Exception):
    """A release cannot be chosen, because its metadata cannot be read or followed."""


@attrs.frozen
class Requirements:
    """Holds what one release or request requires, and which of its requirements the recipe set aside."""

    dependencies: list[Dependency] = attrs.Factory(list)
    overrides: list[Override] = attrs.Factory(list)


class RequirementParser:
    """Parses requirements for one Python, and applies the options of one solve to them."""

    def __init__(self, problem: PypiRequest, python: TargetPython) -> None:
        self._problem, self._python = problem, python
        # A release's lines are read more than once, and most share a few markers, for extras nobody wants.
        self._applicable, self._rules_out = cache(self._parse_if_applicable), cache(self._is_false)
        self._constraints = self._by_project(problem.options.constraints)
        self._overrides = self._by_project(problem.options.overrides)

    def _by_project(self, specs: Iterable[PypiSpec]) -> dict[str, list[Requirement]]:
        found: defaultdict[str, list[Requirement]] = defaultdict(list)
        for spec in sorted(set(specs)):
            if requirement := self._applicable(spec, ()):
                found[canonicalize_name(requirement.name)].append(requirement)
        return dict(found)

    def parse(
        self, specs: Iterable[str], by: str, extras: Sequence[str], cutoff: date | None
    ) -> Requirements:
        """Return the requirements that apply. Raise `UnreadableError` for one that cannot be followed."""
        result = Requirements()
        for spec in sorted(specs):
            if not (declared := self._applicable(spec, tuple(extras))):
                continue
            project = canonicalize_name(declared.name)
            is_excluded = closest_match(project, self._problem.options.exclude) >= 0
            used = [] if is_excluded else self._overrides.get(project, [declared])
            if is_replaced := is_excluded or project in self._overrides:
                result.overrides.append(
                    Override(
                        project=project,
                        by=by,
                        declared=spec.partition(";")[0].strip(),
                        used=tuple(PypiSpec(_without_marker(override)) for override in used),
                    )
                )
            elif declared.url and project not in self._problem.supplied:
                # A project of that name on an index may be anybody's.
                raise UnreadableError(
                    f"it takes {project} from a URL, which the recipe must name or override"
                )
            for requirement in used:
                wanted = tuple(sorted({canonicalize_name(e) for e in declared.extras | requirement.extras}))
                option = "overrides" if is_replaced else None
                result.dependencies.extend(
                    Dependency(use, by, requirement.specifier, cutoff, spec=spec, option=option)
                    for use in dict.fromkeys((Identifier(project), Identifier(project, wanted, cutoff)))
                )
            result.dependencies.extend(
                Dependency(Identifier(project), by, bound.specifier, spec=str(bound), option="constraints")
                for bound in (self._constraints.get(project, ()) if used else ())
            )
        return result

    def _is_false(self, marker: str, extras: tuple[str, ...]) -> bool:
        with suppress(ValueError, KeyError):
            return not self._python.applies(Requirement(f"any;{marker}"), extras)
        return False

    def _parse_if_applicable(self, spec: str, extras: tuple[str, ...]) -> Requirement | None:
        """Parse a requirement, or return None if its marker does not hold, however broken the rest is."""
        head, _, marker = spec.partition(";")
        # A URL may have a semicolon of its own.
        if marker and "@" not in head and self._rules_out(marker, extras):
            return None
        try:
            try:
                requirement = parse_requirement(spec)
            except InvalidRequirement:
                requirement = self._name_alone(spec, extras)
            return requirement if self._python.applies(requirement, extras) else None
        except (ValueError, KeyError):
            raise UnreadableError(f"its requirement {spec!r} cannot be read") from None

    def _name_alone(self, spec: str, extras: Sequence[str]) -> Requirement:
        """Stand in for a broken requirement whose bounds do not matter, or else raise ValueError."""
        head, semicolon, marker = spec.partition(";")
        project = canonicalize_name("".join(re.findall(r"^\s*([\w.-]+)", head, re.ASCII)) or "unknown")
        requirement = Requirement(project)
        requirement.marker = Marker(marker) if semicolon else None
        is_replaced = project in self._overrides or closest_match(project, self._problem.options.exclude) >= 0
        if self._python.applies(requirement, extras) and not is_replaced:
            raise ValueError(spec)
        return requirement


def _without_marker(requirement: Requirement) -> str:
    return str(requirement).partition(";")[0].strip()
