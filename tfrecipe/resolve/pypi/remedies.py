"""Finds small changes to a recipe that end a conflict. Each change is proved by a solve."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import resolvelib
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tfrecipe.errors import TfrecipeError
from tfrecipe.lockfile.node_names import is_generated
from tfrecipe.resolve.pypi.changes import (
    Change,
    Size,
    Variant,
    date_change,
    next_date,
    option_changes,
    place_of,
    python_changes,
    removal_of,
    size_of_move,
    variant_of,
)
from tfrecipe.resolve.pypi.conflicts import Conflict, Line
from tfrecipe.resolve.pypi.dependencies import Dependency, Identifier
from tfrecipe.resolve.pypi.finder import PackageFinder
from tfrecipe.resolve.pypi.provider import Candidate, Provider
from tfrecipe.resolve.pypi.release import Release
from tfrecipe.resolve.pypi.search import Search
from tfrecipe.sources.pypi import is_exact
from tfrecipe.text import format_list

# These bound the work that an error message may cost.
_PATIENCE = 40
_MOST_LINES = 6
_MOST_CONFLICTS = 10
_ALTERNATIVES = 2
_MOST_DATES = 6

_Outcome = Mapping[Identifier, Candidate] | Conflict | None


class _NearestFirst(Provider):
    """Tries the releases of the project in `anchor` by their distance from its version."""

    anchor: tuple[str, Version] | None = None

    def offers(self, project: str, reqs: Sequence[Dependency]) -> Iterable[Release]:
        if not self.anchor or self.anchor[0] != project:
            return super().offers(project, reqs)
        anchor, fitting = self.anchor[1], list(super().offers(project, reqs))
        places = {v: place for place, v in enumerate(sorted({anchor, *(r.version for r in fitting)}))}
        # Where a project has wheels, a release without one is too old for this Python, or a placeholder.
        files = [file for _, listed in self.finder.search.find(project) for file in listed]
        if any(file.filename.endswith("x86_64.whl") for file in files):
            fitting = [release for release in fitting if release.is_wheel]
        return sorted(
            fitting, key=lambda r: (size_of_move(anchor, r.version), abs(places[r.version] - places[anchor]))
        )


class Trials:
    """Solves variants of a failed request."""

    def __init__(self, search: Search) -> None:
        self._provider, self._rejected = search.provider, set(search.rejected)
        self._finders = [search.provider.finder]
        # After `remedies`: the changes that end the first conflict, the best first.
        self.edits: list[tuple[str, str]] = []

    def _run(self, variant: Variant, anchor: tuple[str, Version] | None = None) -> _Outcome:
        """Return a variant's solution or its conflict, or None if that cannot be found out quickly."""
        original, options = self._provider, variant.problem.options
        finder = next((f for f in self._finders if (f.python, f.options) == (variant.python, options)), None)
        if not finder:
            finder = PackageFinder(variant.python, options, original.finder.context, original.finder.metadata)
            self._finders.append(finder)
        provider = _NearestFirst(variant.problem, original.preferred, finder, original.prefetcher)
        provider.anchor = anchor
        search = Search(provider, _PATIENCE, self._rejected)
        try:
            return Conflict(search) if (chosen := search.run()) is None else chosen
        except (resolvelib.ResolutionTooDeep, TfrecipeError):
            return None
        finally:
            self._rejected |= search.rejected

    def _solves(self, variant: Variant) -> bool:
        return isinstance(self._run(variant), Mapping)

    def narrowed(self, conflict: Conflict) -> Conflict:
        """Return the conflict among as few of the user's lines as still have one."""
        whole, lines = variant_of(conflict), conflict.lines
        if len(lines) > _MOST_LINES or not isinstance(least := self._run(whole.keeping(lines)), Conflict):
            return conflict
        for line in conflict.lines:
            rest = [other for other in lines if other != line]
            if rest and isinstance(smaller := self._run(whole.keeping(rest)), Conflict):
                least, lines = smaller, rest
        return least

    def remedies(self, conflict: Conflict) -> tuple[dict[str, str], list[str], bool]:
        """Return a change for each conflict in turn, alternatives to the first, and whether that is all.

        Each change is mapped to the names of the projects that clash.
        """
        whole = Variant(self._provider.problem, self._provider.finder.python)
        changes: dict[str, str] = {}
        alternatives: list[str] = []
        while len(changes) < _MOST_CONFLICTS:
            found = [change for change in self._changes(conflict) if change.text not in changes]
            if not (found := sorted(found, key=lambda change: change.size)):
                break
            best, outcome = self._best(found, whole)
            if not changes:
                alternatives = [change.text for change in found if change is not best][:_ALTERNATIVES]
                self.edits = list(dict.fromkeys(change.edit for change in (best, *found) if change.edit))
            changes[best.text] = format_list(conflict.clashes)
            if not isinstance(outcome, Conflict):
                return changes, alternatives, outcome is not None
            whole, conflict = best.apply(whole), self.narrowed(outcome)
        return changes, alternatives, False

    def _best(self, changes: list[Change], whole: Variant) -> tuple[Change, _Outcome]:
        """Return the first change whose new version does not clash with other lines, and its outcome."""
        tried: list[tuple[Change, _Outcome]] = []
        for change in changes[: 1 + _ALTERNATIVES]:
            if tried and change.size >= Size.OVERRIDE:
                break
            tried.append((change, outcome := self._run(change.apply(whole))))
            if not isinstance(outcome, Conflict) or change.new_line not in outcome.lines:
                return change, outcome
        return tried[0]

    def _changes(self, conflict: Conflict) -> Iterator[Change]:
        variant = variant_of(conflict)
        # Other requests are what a wheel or an sdist declares, which no line of the recipe states.
        own = [line for line in conflict.lines if not is_generated(line.request)][:_MOST_LINES]
        yield from filter(None, (self._loosened(line, conflict) for line in own))
        pythons = (change for change in python_changes(conflict) if self._solves(change.apply(variant)))
        yield from filter(None, [next(pythons, None)])
        yield from filter(None, [self._later_date(conflict)])
        removals = (removal_of(line, variant) for line in own)
        options = () if is_generated(variant.problem.label) else option_changes(conflict)
        yield from (change for change in (*options, *removals) if self._solves(change.apply(variant)))

    def _later_date(self, conflict: Conflict) -> Change | None:
        """Return the move of `as_of` to an early day that solves, if the date is what stands in the way."""
        variant = variant_of(conflict)
        if is_generated(variant.problem.label) or not any(edge.requirement.cutoff for edge in conflict.edges):
            return None
        if not isinstance(newest := self._run(variant.as_of(None)), Mapping):
            return None
        outcome: _Outcome = conflict
        for _ in range(_MOST_DATES):
            if not (isinstance(outcome, Conflict) and (day := next_date(outcome))):
                break
            if isinstance(outcome := self._run(variant.as_of(day)), Mapping):
                return date_change(day)
        days = (choice.release.file.uploaded for choice in newest.values() if choice.release)
        return date_change(day) if (day := max(filter(None, days), default=None)) else None

    def _loosened(self, line: Line, conflict: Conflict) -> Change | None:
        """Return the change of a line to the nearest version that solves, if there is one."""
        requirement, variant = Requirement(line.spec), variant_of(conflict)
        project, bounds = canonicalize_name(requirement.name), requirement.specifier
        try:
            anchor = max(Version(bound.version.removesuffix(".*")) for bound in bounds)
        except ValueError:
            return None
        requirement.specifier = SpecifierSet()
        chosen = self._run(variant.replacing(line, str(requirement)), (project, anchor))
        if not isinstance(chosen, Mapping):
            return None
        release, provided = chosen[Identifier(project)].release, variant.problem.supplied.get(project)
        try:
            version = release.version if release else Version(str(provided and provided.version))
        except InvalidVersion:
            return None
        met = [str(bound) for bound in bounds if bound.contains(version, prereleases=True)]
        if len(met) == len(bounds):
            return None
        operator = ">=" if version < anchor else "<="
        if is_exact(bounds) or any(bound.operator in ("==", "~=") for bound in bounds) or version.local:
            operator, met = "==", []
        requirement.specifier = SpecifierSet(",".join([*met, f"{operator}{version}"]))
        text = f"change {line.spec} to {requirement}{place_of(line, variant)}"
        size = size_of_move(anchor, version)
        if project in conflict.clashes:
            size = min(size, Size.CLASHING_PROJECT)
        new = Line(line.request, str(requirement))
        return Change(size, text, lambda other: other.replacing(line, new.spec), new, ("line", new.spec))
