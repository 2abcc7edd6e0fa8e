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
    """Identifies a project with the extras and the cut-off date that it is required with.

    Extras add requirements, and the cut-off is passed on to the requirements. Each such identifier requires
    the very file chosen for the plain project, so all identifiers of a project agree.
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
    # The requiring release, if the rules know its project: they may narrow its declared requirements.
    parent_release: tuple[tuple[str, str], ...] = ()


@attrs.frozen
class _Candidate:
    """Pairs an identifier with a release that could satisfy it.

    `release` is None for a project that another component supplies.
    """

    use: _Identifier
    release: Release | None


_RequirementInfo = RequirementInformation[_Requirement, _Candidate]


def solve(
    problem: PypiRequest, preferred: Mapping[str, PypiFile], finder: PackageFinder
) -> dict[str, tuple[list[Release], set[str]]]:
    """Solve all requests together.

    Return for each request its closure of releases, and the other components that provide the rest of its
    dependencies.
    """
    provider = _Provider(problem, preferred, finder)
    roots = {
        name: list(provider.parse_requirements(request.specs, name, (), request.as_of))
        for name, request in problem.requests.items()
    }
    try:
        chosen = _search(provider, [req for name in sorted(roots) for req in roots[name]])
    except resolvelib.ResolutionImpossible as error:
        raise provider.conflict([cause.requirement for cause in error.causes]) from None
    except resolvelib.ResolutionTooDeep:
        message = (
            f"the search for PyPI versions for {format_list(roots)} was given up after {_MAX_ROUNDS} steps"
        )
        raise ConflictError("pypi-conflict", message, "Narrow the versions, or set `as_of`.") from None
    closures = {}
    for name, reqs in roots.items():
        reached: set[_Candidate] = set()
        while reqs:
            req = reqs.pop()
            problem.on_requirement(req.use.project, req.by, req.specifier)
            if (choice := chosen[req.use]) not in reached:
                reached.add(choice)
                reqs += provider.get_dependencies(choice)
        own = sorted(
            {choice.release for choice in reached if choice.release}, key=lambda release: release.project
        )
        closures[name] = own, {problem.supplied[c.use.project].component for c in reached if not c.release}
    return closures


def _search(provider: "_Provider", reqs: list[_Requirement]) -> Mapping[_Identifier, _Candidate]:
    while True:
        with suppress(_RestartError):
            return resolvelib.Resolver(provider, provider.promotions).resolve(reqs, _MAX_ROUNDS).mapping


class _RestartError(Exception):
    pass


class _Promotions(resolvelib.BaseReporter[_Requirement, _Candidate, _Identifier]):
    """Restarts the search when no release of a project fits, with that project and its requirers first.

    Backtracking would first try every release of each unrelated project that was chosen earlier.
    """

    def __init__(self) -> None:
        self.ranks: dict[str, int] = {}
        self._promoted: set[str] = set()
        self._first_parent: dict[str, str | None] = {}
        self._rejected: str | None = None

    def adding_requirement(self, requirement: _Requirement, parent: _Candidate | None) -> None:
        self._first_parent.setdefault(requirement.use.project, parent.use.project if parent else None)

    def rejecting_candidate(self, criterion: object, candidate: _Candidate) -> None:
        self._rejected = candidate.use.project

    def resolving_conflicts(self, causes: object) -> None:
        if (project := self._rejected) and project not in self._promoted:
            self._promoted.add(project)
            while project:
                self.ranks[project] = len(self._promoted)
                project = self._first_parent[project]
            raise _RestartError


class _Provider(resolvelib.AbstractProvider[_Requirement, _Candidate, _Identifier]):
    def __init__(
        self, problem: PypiRequest, preferred: Mapping[str, PypiFile], finder: PackageFinder
    ) -> None:
        self.problem, self.preferred, self.finder = problem, preferred, finder
        self.promotions = _Promotions()
        self.refused: dict[str, dict[str, Finding]] = {}

    def parse_requirements(
        self, specs: Iterable[str], by: str, extras: Sequence[str], cutoff: date | None
    ) -> Iterator[_Requirement]:
        for spec in sorted(specs):
            if (requirement := _parsed(spec)) is None:
                hint = "Choose another version of it."
                raise ConflictError(
                    "pypi-conflict", f"{by} has a requirement that cannot be read: {spec}", hint
                )
            if self.finder.python.applies(requirement, extras):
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
        information: Mapping[_Identifier, Iterator[_RequirementInfo]],
        backtrack_causes: Sequence[_RequirementInfo],
    ) -> tuple[int, bool, bool, bool, str, bool, str]:
        project = identifier.project
        reqs = [known.requirement for known in information[identifier]]
        return (
            -self.promotions.ranks.get(project, 0),
            not any(req.exactly or is_exact(req.specifier) for req in reqs),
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
        reqs = [req for use in {identifier, _Identifier(project)} for req in requirements.get(use, ())]
        refused = set(incompatibilities[identifier])

        def matches() -> Iterator[_Candidate]:
            releases_to_try = (
                [None] if project in self.problem.supplied else self._matching_releases(project, reqs)
            )
            for choice in (_Candidate(identifier, release) for release in releases_to_try):
                if choice not in refused and all(self.is_satisfied_by(req, choice) for req in reqs):
                    yield choice

        return matches

    def _matching_releases(self, project: str, reqs: list[_Requirement]) -> Iterator[Release]:
        pin = self.preferred.get(project)

        def distance(release: Release) -> int:
            return (
                2 if not pin or str(release.version) != pin.version else release.file.filename != pin.filename
            )

        exact = any(req.exactly or is_exact(req.specifier) for req in reqs)
        fitting = [
            release
            for release in sorted(self.finder.of(project), key=distance)
            if all(self.is_satisfied_by(req, _Candidate(req.use, release)) for req in reqs)
            and (not release.file.yanked or exact or distance(release) < 2)
        ]
        finals = [
            release for release in fitting if not release.version.is_prerelease or distance(release) < 2
        ]
        tried = set()
        for release in fitting if any(req.specifier.prereleases for req in reqs) else finals or fitting:
            if release.version not in tried:
                tried.add(release.version)
                if self.finder.suits_python(self.finder.metadata_of(release).requires_python):
                    yield release

    def is_satisfied_by(self, requirement: _Requirement, candidate: _Candidate) -> bool:
        req, release = requirement, candidate.release
        if release is None:
            version = self.problem.supplied[candidate.use.project].version
            return version is None or req.specifier.contains(version, prereleases=True)
        uploaded = release.file.uploaded
        return (
            req.exactly in (None, release)
            and req.specifier.contains(release.version, prereleases=True)
            and (req.cutoff is None or (uploaded is not None and uploaded <= req.cutoff))
            and not self._is_refused(req, release)
        )

    def _is_refused(self, req: _Requirement, release: Release) -> bool:
        checker = self.problem.checker
        if not checker or not checker.cares_about(release.project):
            return False
        if finding := checker.refusal_of(*req.parent_release, (release.project, str(release.version))):
            self.refused.setdefault(release.project, {}).setdefault(finding.rule, finding)
        return finding is not None

    def get_dependencies(self, candidate: _Candidate) -> list[_Requirement]:
        use, release = candidate.use, candidate.release
        if release is None:
            return []
        by = f"{use.project} {release.version}"
        stated = None if release.is_wheel else self.problem.sdist_requires.get(use.project)
        specs = self.finder.metadata_of(release).requires if stated is None else stated
        same_file = (
            []
            if use == _Identifier(use.project)
            else [_Requirement(_Identifier(use.project), by, exactly=release)]
        )
        reqs = self.parse_requirements(specs or (), by, use.extras, use.cutoff)
        if self.problem.checker and self.problem.checker.cares_about(use.project):
            reqs = (attrs.evolve(req, parent_release=((use.project, str(release.version)),)) for req in reqs)
        return [*same_file, *reqs]

    def conflict(self, reqs: list[_Requirement]) -> ConflictError:
        python = self.finder.python
        lines = [f"no PyPI versions go together, for Python {python.minor} and glibc {python.glibc}:"]
        findings: list[Finding] = []
        for project in sorted({req.use.project for req in reqs}):
            lines += sorted(
                {
                    f"{req.by} requires {project}{req.specifier}"
                    + (f", as of {req.cutoff}" if req.cutoff else "")
                    for req in reqs
                    if req.use.project == project and not req.exactly
                }
            )[:8]
            lines.append(self._describe_available(project))
            findings += self.refused.get(project, {}).values()
        lines += [finding.headline for finding in findings]
        hint = "Loosen one of these, or change `python`, `target.glibc` or `as_of`."
        unknown = {req.use.project for req in reqs} - self.problem.supplied.keys()
        if not all(map(self.finder.context.index.files, unknown)):
            hint = "Check the spelling, and `pypi_url`."
        return ConflictError("pypi-conflict", "\n  ".join(lines), hint, findings=findings)

    def _describe_available(self, project: str) -> str:
        if provided := self.problem.supplied.get(project):
            return f"the component {provided.component} supplies {project} {provided.version}"
        if versions := sorted({release.version for release in self.finder.of(project)}, reverse=True):
            return f"the index has {project} {format_list(map(str, versions), 8)}"
        if self.finder.context.index.files(project):
            return f"none of the files of {project} is for this Python and glibc"
        return f"the index has no project called {project}"


def _parsed(spec: str) -> Requirement | None:
    """Parse a requirement, or return None. Old bounds such as ">=1.0.*", since forbidden, are repaired."""
    bounds, semicolon, marker = spec.partition(";")
    for text in (spec, fix_legacy_specifier(bounds) + semicolon + marker):
        try:
            return Requirement(text)
        except InvalidRequirement:
            continue
    return None
