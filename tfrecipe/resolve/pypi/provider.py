"""Chooses one file per PyPI project, with resolvelib."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import attrs
import resolvelib
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from resolvelib.structs import RequirementInformation
from unearth.utils import fix_legacy_specifier

from tfrecipe.catalog.rules import Finding
from tfrecipe.errors import ConflictError
from tfrecipe.lockfile.pins import PypiFile
from tfrecipe.resolve.pypi.finder import PackageFinder, Release
from tfrecipe.resolve.pypi.request import PypiRequest
from tfrecipe.sources.pypi import is_exact
from tfrecipe.text import format_list

_MAX_ROUNDS = 20_000


class _Identifier(NamedTuple):
    """A project as someone uses it. Extras add to what it requires, and a cut-off is passed on to that.

    Each such use requires the very file chosen for the plain one, so all uses of a project agree.
    """

    project: str
    extras: tuple[str, ...] = ()
    cutoff: date | None = None


@attrs.frozen
class _Requirement:
    use: _Identifier
    by: str
    specifier: SpecifierSet = attrs.Factory(SpecifierSet)
    cutoff: date | None = None
    exactly: Release | None = None
    # The release that asks, where the rules know its project: they may narrow what it says of itself.
    asker: tuple[tuple[str, str], ...] = ()


@attrs.frozen
class _Candidate:
    """`release` is None for a project that another component supplies."""

    use: _Identifier
    release: Release | None


_Known = RequirementInformation[_Requirement, _Candidate]


def solve(
    problem: PypiRequest, preferred: Mapping[str, PypiFile], releases: PackageFinder
) -> dict[str, tuple[list[Release], set[str]]]:
    """For each request, its closure and the components that supply the rest of it."""
    provider = _Provider(problem, preferred, releases)
    roots = {
        name: list(provider.asks(request.specs, name, (), request.as_of))
        for name, request in problem.requests.items()
    }
    try:
        chosen = _search(provider, [ask for name in sorted(roots) for ask in roots[name]])
    except resolvelib.ResolutionImpossible as error:
        raise provider.conflict([cause.requirement for cause in error.causes]) from None
    except resolvelib.ResolutionTooDeep:
        message = (
            f"the search for PyPI versions for {format_list(roots)} was given up after {_MAX_ROUNDS} steps"
        )
        raise ConflictError("pypi-conflict", message, "Narrow the versions, or set `as_of`.") from None
    closures = {}
    for name, asks in roots.items():
        reached: set[_Candidate] = set()
        while asks:
            if (choice := chosen[asks.pop().use]) not in reached:
                reached.add(choice)
                asks += provider.get_dependencies(choice)
        own = sorted(
            {choice.release for choice in reached if choice.release}, key=lambda release: release.project
        )
        closures[name] = own, {problem.supplied[c.use.project].component for c in reached if not c.release}
    return closures


def _search(provider: "_Provider", asks: list[_Requirement]) -> Mapping[_Identifier, _Candidate]:
    while True:
        with suppress(_BeginAgainError):
            return resolvelib.Resolver(provider, provider.promotions).resolve(asks, _MAX_ROUNDS).mapping


class _BeginAgainError(Exception):
    pass


class _Promotions(resolvelib.BaseReporter[_Requirement, _Candidate, _Identifier]):
    """When no release of a project fits, the search begins again with it, and with what leads to it.

    Backtracking would first try every release of each bystander that was chosen earlier.
    """

    def __init__(self) -> None:
        self.ranks: dict[str, int] = {}
        self._promoted: set[str] = set()
        self._first_asker: dict[str, str | None] = {}
        self._rejected: str | None = None

    def adding_requirement(self, requirement: _Requirement, parent: _Candidate | None) -> None:
        self._first_asker.setdefault(requirement.use.project, parent.use.project if parent else None)

    def rejecting_candidate(self, criterion: object, candidate: _Candidate) -> None:
        self._rejected = candidate.use.project

    def resolving_conflicts(self, causes: object) -> None:
        if (project := self._rejected) and project not in self._promoted:
            self._promoted.add(project)
            while project:
                self.ranks[project] = len(self._promoted)
                project = self._first_asker[project]
            raise _BeginAgainError


class _Provider(resolvelib.AbstractProvider[_Requirement, _Candidate, _Identifier]):
    def __init__(
        self, problem: PypiRequest, preferred: Mapping[str, PypiFile], releases: PackageFinder
    ) -> None:
        self.problem, self.preferred, self.releases = problem, preferred, releases
        self.promotions = _Promotions()
        self.refused: dict[str, dict[str, Finding]] = {}

    def asks(
        self, specs: Iterable[str], by: str, extras: Sequence[str], cutoff: date | None
    ) -> Iterator[_Requirement]:
        for spec in sorted(specs):
            if (requirement := _parsed(spec)) is None:
                hint = "Choose another version of it."
                raise ConflictError(
                    "pypi-conflict", f"{by} has a requirement that cannot be read: {spec}", hint
                )
            if self.releases.python.applies(requirement, extras):
                project = canonicalize_name(requirement.name)
                wanted = tuple(sorted(canonicalize_name(extra) for extra in requirement.extras))
                for use in dict.fromkeys((_Identifier(project), _Identifier(project, wanted, cutoff))):
                    yield _Requirement(use, by, requirement.specifier, cutoff)

    def identify(self, requirement_or_candidate: _Requirement | _Candidate) -> _Identifier:
        return requirement_or_candidate.use

    def get_preference(
        self,
        identifier: _Identifier,
        resolutions: Mapping[_Identifier, _Candidate],
        candidates: Mapping[_Identifier, Iterator[_Candidate]],
        information: Mapping[_Identifier, Iterator[_Known]],
        backtrack_causes: Sequence[_Known],
    ) -> tuple[int, bool, bool, bool, str, bool, str]:
        project = identifier.project
        asks = [known.requirement for known in information[identifier]]
        return (
            -self.promotions.ranks.get(project, 0),
            not any(ask.exactly or is_exact(ask.specifier) for ask in asks),
            all(cause.requirement.use.project != project for cause in backtrack_causes),
            project not in self.preferred,
            project,
            identifier == _Identifier(project),
            str(identifier),
        )

    def find_matches(
        self,
        identifier: _Identifier,
        requirements: Mapping[_Identifier, Iterator[_Requirement]],
        incompatibilities: Mapping[_Identifier, Iterator[_Candidate]],
    ) -> Callable[[], Iterator[_Candidate]]:
        project = identifier.project
        asks = [ask for use in {identifier, _Identifier(project)} for ask in requirements.get(use, ())]
        refused = set(incompatibilities[identifier])

        def matches() -> Iterator[_Candidate]:
            options = [None] if project in self.problem.supplied else self._options(project, asks)
            for choice in (_Candidate(identifier, release) for release in options):
                if choice not in refused and all(self.is_satisfied_by(ask, choice) for ask in asks):
                    yield choice

        return matches

    def _options(self, project: str, asks: list[_Requirement]) -> Iterator[Release]:
        pin = self.preferred.get(project)

        def distance(release: Release) -> int:
            return (
                2 if not pin or str(release.version) != pin.version else release.file.filename != pin.filename
            )

        exact = any(ask.exactly or is_exact(ask.specifier) for ask in asks)
        fitting = [
            release
            for release in sorted(self.releases.of(project), key=distance)
            if all(self.is_satisfied_by(ask, _Candidate(ask.use, release)) for ask in asks)
            and (not release.file.yanked or exact or distance(release) < 2)
        ]
        finals = [
            release for release in fitting if not release.version.is_prerelease or distance(release) < 2
        ]
        tried = set()
        for release in fitting if any(ask.specifier.prereleases for ask in asks) else finals or fitting:
            if release.version not in tried:
                tried.add(release.version)
                if self.releases.suits_python(self.releases.facts(release).requires_python):
                    yield release

    def is_satisfied_by(self, requirement: _Requirement, candidate: _Candidate) -> bool:
        ask, release = requirement, candidate.release
        if release is None:
            version = self.problem.supplied[candidate.use.project].version
            return version is None or ask.specifier.contains(version, prereleases=True)
        uploaded = release.file.uploaded
        return (
            ask.exactly in (None, release)
            and ask.specifier.contains(release.version, prereleases=True)
            and (ask.cutoff is None or (uploaded is not None and uploaded <= ask.cutoff))
            and not self._is_refused(ask, release)
        )

    def _is_refused(self, ask: _Requirement, release: Release) -> bool:
        referee = self.problem.referee
        if not referee or not referee.cares_about(release.project):
            return False
        if finding := referee.refusal_of(*ask.asker, (release.project, str(release.version))):
            self.refused.setdefault(release.project, {}).setdefault(finding.rule, finding)
        return finding is not None

    def get_dependencies(self, candidate: _Candidate) -> list[_Requirement]:
        use, release = candidate.use, candidate.release
        if release is None:
            return []
        by = f"{use.project} {release.version}"
        stated = None if release.is_wheel else self.problem.sdist_requires.get(use.project)
        specs = self.releases.facts(release).requires if stated is None else stated
        same_file = (
            []
            if use == _Identifier(use.project)
            else [_Requirement(_Identifier(use.project), by, exactly=release)]
        )
        asks = self.asks(specs or (), by, use.extras, use.cutoff)
        if self.problem.referee and self.problem.referee.cares_about(use.project):
            asks = (attrs.evolve(ask, asker=((use.project, str(release.version)),)) for ask in asks)
        return [*same_file, *asks]

    def conflict(self, asks: list[_Requirement]) -> ConflictError:
        python = self.releases.python
        lines = [f"no PyPI versions go together, for Python {python.minor} and glibc {python.glibc}:"]
        findings: list[Finding] = []
        for project in sorted({ask.use.project for ask in asks}):
            lines += sorted(
                {
                    f"{ask.by} requires {project}{ask.specifier}"
                    + (f", as of {ask.cutoff}" if ask.cutoff else "")
                    for ask in asks
                    if ask.use.project == project and not ask.exactly
                }
            )[:8]
            lines.append(self._on_offer(project))
            findings += self.refused.get(project, {}).values()
        lines += [finding.headline for finding in findings]
        hint = "Loosen one of these, or change `python`, `target.glibc` or `as_of`."
        unknown = {ask.use.project for ask in asks} - self.problem.supplied.keys()
        if not all(map(self.releases.context.index.files, unknown)):
            hint = "Check the spelling, and `pypi_url`."
        return ConflictError("pypi-conflict", "\n  ".join(lines), hint, findings=findings)

    def _on_offer(self, project: str) -> str:
        if supply := self.problem.supplied.get(project):
            return f"the component {supply.component} supplies {project} {supply.version}"
        if versions := sorted({release.version for release in self.releases.of(project)}, reverse=True):
            return f"the index has {project} {format_list(map(str, versions), 8)}"
        if self.releases.context.index.files(project):
            return f"none of the files of {project} is for this Python and glibc"
        return f"the index has no project called {project}"


def _parsed(spec: str) -> Requirement | None:
    """Old releases wrote bounds such as ">=1.0.*", which the standard has since forbidden."""
    bounds, semicolon, marker = spec.partition(";")
    for text in (spec, fix_legacy_specifier(bounds) + semicolon + marker):
        try:
            return Requirement(text)
        except InvalidRequirement:
            continue
    return None
