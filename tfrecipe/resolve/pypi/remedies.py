"""Finds small changes to a recipe that end a conflict. Each change is proved by a solve."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum, auto
from itertools import zip_longest

import attrs
import resolvelib
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tfrecipe.catalog.stack import subjects_of
from tfrecipe.errors import TfrecipeError
from tfrecipe.lockfile.node_names import is_generated
from tfrecipe.prefix.python import TargetPython
from tfrecipe.recipe.pypi_options import PypiOptions
from tfrecipe.resolve.pypi.availability import pythons_of, within_bounds
from tfrecipe.resolve.pypi.conflicts import Conflict, Line
from tfrecipe.resolve.pypi.dependencies import Dependency, Identifier
from tfrecipe.resolve.pypi.finder import PackageFinder
from tfrecipe.resolve.pypi.provider import Candidate, Provider
from tfrecipe.resolve.pypi.release import Release
from tfrecipe.resolve.pypi.request import PypiRequest
from tfrecipe.resolve.pypi.search import Search
from tfrecipe.schema.types import Name, ProjectPattern, PypiSpec
from tfrecipe.sources.pypi import is_exact
from tfrecipe.sources.pypi_indexes import closest_match
from tfrecipe.versions import numbers

# These bound the work that an error message may cost.
_PATIENCE = 40
_MOST_LINES = 6
_MOST_CONFLICTS = 10
_ALTERNATIVES = 2


class _Size(IntEnum):
    """Orders changes from the smallest to the largest."""

    PATCH_VERSION = auto()
    OPTION = auto()
    MINOR_VERSION = auto()
    PYTHON = auto()
    MAJOR_VERSION = auto()
    OVERRIDE = auto()
    REMOVAL = auto()


@attrs.frozen
class _Variant:
    """Holds all that a change can alter."""

    problem: PypiRequest
    python: TargetPython

    def with_specs(self, edit: Callable[[Line], str | None]) -> "_Variant":
        """Replace each line with what `edit` returns for it. None removes the line."""
        requests = {
            name: attrs.evolve(
                request,
                specs=tuple(PypiSpec(new) for spec in request.specs if (new := edit(Line(name, spec)))),
            )
            for name, request in self.problem.requests.items()
        }
        return attrs.evolve(self, problem=attrs.evolve(self.problem, requests=requests))

    def replacing(self, line: Line, spec: str | None) -> "_Variant":
        return self.with_specs(lambda other: spec if other == line else other.spec)

    def keeping(self, lines: Sequence[Line]) -> "_Variant":
        return self.with_specs(lambda line: line.spec if line in lines else None)

    def with_options(self, options: PypiOptions) -> "_Variant":
        return attrs.evolve(self, problem=attrs.evolve(self.problem, options=options))

    def with_python(self, minor: str) -> "_Variant":
        checker = self.problem.checker
        if checker:
            checker = attrs.evolve(checker, stack=checker.stack.with_versions(subjects_of("python", minor)))
        # conda would supply the series' last release, which any lower bound within the series admits.
        return _Variant(
            attrs.evolve(self.problem, checker=checker), TargetPython(f"{minor}.99", self.python.glibc)
        )

    def without_dates(self) -> "_Variant":
        requests = {
            name: attrs.evolve(request, as_of=None) for name, request in self.problem.requests.items()
        }
        return attrs.evolve(self, problem=attrs.evolve(self.problem, requests=requests))


@attrs.frozen
class _Change:
    size: _Size
    text: str
    apply: Callable[[_Variant], _Variant]


class _NearestFirst(Provider):
    """Tries the releases of the project in `anchor` by their distance from its version."""

    anchor: tuple[str, Version] | None = None

    def fitting(self, project: str, reqs: Sequence[Dependency]) -> list[Release]:
        fitting = super().fitting(project, reqs)
        if not self.anchor or self.anchor[0] != project:
            return fitting
        anchor = self.anchor[1]
        places = {v: place for place, v in enumerate(sorted({anchor, *(r.version for r in fitting)}))}
        # Where a project has wheels, a release without one is too old for this Python, or a placeholder.
        files = [file for _, listed in self.finder.search.find(project) for file in listed]
        if any(file.filename.endswith("x86_64.whl") for file in files):
            fitting = [release for release in fitting if release.is_wheel]
        return sorted(
            fitting, key=lambda r: (_size(anchor, r.version), abs(places[r.version] - places[anchor]))
        )


class Trials:
    """Solves variants of a failed request."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._finders = [provider.finder]

    def _run(
        self, variant: _Variant, anchor: tuple[str, Version] | None = None
    ) -> Mapping[Identifier, Candidate] | Conflict | None:
        """Return a variant's solution or its conflict, or None if that cannot be found out quickly."""
        original, options = self._provider, variant.problem.options
        finder = next((f for f in self._finders if (f.python, f.options) == (variant.python, options)), None)
        if not finder:
            finder = PackageFinder(variant.python, options, original.finder.context, original.finder.metadata)
            self._finders.append(finder)
        provider = _NearestFirst(variant.problem, original.preferred, finder, original.prefetcher)
        provider.anchor = anchor
        with suppress(resolvelib.ResolutionTooDeep, TfrecipeError):
            search = Search(provider, _PATIENCE)
            return Conflict(search) if (chosen := search.run()) is None else chosen
        return None

    def _solves(self, variant: _Variant) -> bool:
        return isinstance(self._run(variant), Mapping)

    def narrowed(self, conflict: Conflict) -> Conflict:
        """Return the conflict among as few of the user's lines as still have one."""
        whole, lines = _variant_of(conflict), conflict.lines
        if len(lines) > _MOST_LINES or not isinstance(least := self._run(whole.keeping(lines)), Conflict):
            return conflict
        for line in conflict.lines:
            rest = [other for other in lines if other != line]
            if rest and isinstance(smaller := self._run(whole.keeping(rest)), Conflict):
                least, lines = smaller, rest
        return least

    def remedies(self, conflict: Conflict) -> tuple[list[str], list[str], bool]:
        """Return a change for each conflict in turn, alternatives to the first, and whether that is all."""
        whole = _Variant(self._provider.problem, self._provider.finder.python)
        changes: list[str] = []
        alternatives: list[str] = []
        while len(changes) < _MOST_CONFLICTS and (
            found := sorted(self._changes(conflict), key=lambda c: c.size)
        ):
            if found[0].text in changes:
                break
            alternatives = (
                alternatives if changes else [change.text for change in found[1 : 1 + _ALTERNATIVES]]
            )
            changes.append(found[0].text)
            if not isinstance(outcome := self._run(whole := found[0].apply(whole)), Conflict):
                return changes, alternatives, outcome is not None
            conflict = self.narrowed(outcome)
        return changes, alternatives, False

    def _changes(self, conflict: Conflict) -> Iterator[_Change]:
        variant = _variant_of(conflict)
        # Other requests are what a wheel or an sdist declares, which no line of the recipe states.
        own = [line for line in conflict.lines if not is_generated(line.request)][:_MOST_LINES]
        yield from filter(None, (self._loosened(line, variant) for line in own))
        pythons = (change for change in _python_changes(conflict) if self._solves(change.apply(variant)))
        yield from filter(None, [next(pythons, None)])
        removals = (_removal(line, variant) for line in own)
        options = () if is_generated(variant.problem.label) else _option_changes(conflict)
        yield from (change for change in (*options, *removals) if self._solves(change.apply(variant)))

    def _loosened(self, line: Line, variant: _Variant) -> _Change | None:
        """Return the change of a line to the nearest version that solves, if there is one."""
        requirement = Requirement(line.spec)
        project, bounds = canonicalize_name(requirement.name), requirement.specifier
        try:
            anchor = max(Version(bound.version.removesuffix(".*")) for bound in bounds)
        except ValueError:
            return None
        requirement.specifier = SpecifierSet()
        if not isinstance(
            chosen := self._run(variant.replacing(line, str(requirement)), (project, anchor)), Mapping
        ):
            return None
        release, provided = chosen[Identifier(project)].release, variant.problem.supplied.get(project)
        try:
            version = release.version if release else Version(str(provided and provided.version))
        except InvalidVersion:
            return None
        met = [str(bound) for bound in bounds if bound.contains(version, prereleases=True)]
        operator = ">=" if version < anchor else "<="
        if is_exact(bounds) or any(bound.operator in ("==", "~=") for bound in bounds) or version.local:
            operator, met = "==", []
        requirement.specifier = SpecifierSet(",".join([*met, f"{operator}{version}"]))
        text = f"change {line.spec} to {requirement}{_place(line, variant)}"
        return _Change(_size(anchor, version), text, lambda other: other.replacing(line, str(requirement)))


def _variant_of(conflict: Conflict) -> _Variant:
    return _Variant(conflict.provider.problem, conflict.provider.finder.python)


def _size(old: Version, new: Version) -> _Size:
    pairs = list(zip_longest(old.release, new.release, fillvalue=0))
    sizes = zip((_Size.MAJOR_VERSION, _Size.MINOR_VERSION), pairs, strict=False)
    return next((size for size, (before, after) in sizes if before != after), _Size.PATCH_VERSION)


def _place(line: Line, variant: _Variant) -> str:
    place = variant.problem.locate(line.request, line.spec)
    return f" ({place})" if place else f" in {line.request}"


def _removal(line: Line, variant: _Variant) -> _Change:
    text = f"remove {line.spec}{_place(line, variant)}"
    return _Change(_Size.REMOVAL, text, lambda other: other.replacing(line, None))


def _python_changes(conflict: Conflict) -> Iterator[_Change]:
    """Yield the Pythons, nearest first, for which a clashing project has wheels that are within bounds."""
    finder = conflict.provider.finder
    minors = set()
    for project, clashes in conflict.clashes.items():
        reqs = [[edge.requirement for edge in clash] for clash in clashes]
        if project not in conflict.provider.problem.supplied:
            for releases in within_bounds(project, reqs, finder).values():
                minors.update(pythons_of(releases))
                minors.update(_bounding_minors(releases, conflict.provider))
    major, own = finder.python.release[:2]

    def distance(minor: str) -> tuple[bool, int, str]:
        return numbers(minor)[0] != major, abs(numbers(minor)[1] - own), minor

    for minor in sorted(minors - {finder.python.minor}, key=distance)[:2]:
        yield _Change(_Size.PYTHON, f'set python = "{minor}"', lambda v, minor=minor: v.with_python(minor))  # type: ignore[misc]


def _bounding_minors(releases: list[Release], provider: Provider) -> Iterator[str]:
    """Yield the oldest Python that each release's Requires-Python names, if it refuses the target."""
    for release in releases:
        wanted = provider.for_other_python.get(release) or release.file.requires_python or ""
        if not provider.finder.suits_python(wanted):
            yield from re.findall(r">=\s*(\d\.\d+)", wanted)


def _option_changes(conflict: Conflict) -> Iterator[_Change]:
    """Yield the changes to the recipe's options that bear on a clash."""

    def change(size: _Size, text: str, options: PypiOptions) -> _Change:
        return _Change(size, text, lambda variant: variant.with_options(options))

    finder, options = conflict.provider.finder, conflict.provider.problem.options
    for req in dict.fromkeys(
        edge.requirement.spec for edge in conflict.edges if edge.requirement.option == "constraints"
    ):
        rest = tuple(spec for spec in options.constraints if spec != req)
        yield change(
            _Size.MAJOR_VERSION, f"drop the constraint {req}", attrs.evolve(options, constraints=rest)
        )
    if any(edge.requirement.cutoff for edge in conflict.edges):
        yield _Change(_Size.MAJOR_VERSION, "move `as_of` later, or remove it", _Variant.without_dates)
    for project, clashes in conflict.clashes.items():
        pattern, edges = ProjectPattern(project), clashes[0]
        for key in ("no_binary", "only_binary"):
            if closest_match(project, getattr(options, key)) >= 0:
                lifted = attrs.evolve(options, **{key: ()})  # type: ignore[arg-type]
                yield change(_Size.OPTION, f"leave {project} out of `{key}`", lifted)
        is_supplied = project in conflict.provider.problem.supplied
        for source, _ in () if is_supplied else finder.search.find(project):
            if (name := source.name) and not source.entry.fall_through:
                key, location = "find_links" if source.entry.find_links else "url", source.index.label
                indexes = options.indexes | {Name(name): attrs.evolve(source.entry, fall_through=True)}
                text = (
                    f"if you trust the later indexes' {project}, set "
                    f'pypi.indexes."{name}" = {{ {key} = "{location}", fall_through = true }}'
                )
                yield change(_Size.OPTION, text, attrs.evolve(options, indexes=indexes))
        if not (declared := [edge for edge in edges if edge.parent and not edge.requirement.option]):
            continue
        others = [edge for edge in edges if edge is not declared[-1]]
        wrong = f"if {declared[-1].requirement.by} works without its requirement"
        if project in conflict.unknown_projects:
            excluding = attrs.evolve(options, exclude=(*options.exclude, pattern))
            yield change(_Size.OVERRIDE, f'{wrong}, add "{project}" to `pypi.exclude`', excluding)
        else:
            spec = PypiSpec(f"{project}{others[0].requirement.specifier if others else ''}")
            overriding = attrs.evolve(options, overrides=(*options.overrides, spec))
            yield change(_Size.OVERRIDE, f'{wrong}, add "{spec}" to `pypi.overrides`', overriding)
