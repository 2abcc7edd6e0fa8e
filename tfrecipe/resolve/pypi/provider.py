"""Tells resolvelib which releases of a project to try, and what each of them requires."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, compress
from operator import not_

import attrs
import resolvelib
from packaging.version import Version
from resolvelib.structs import RequirementInformation

from tfrecipe.catalog.family import family
from tfrecipe.catalog.rules import Finding
from tfrecipe.errors import ConflictError, FetchError
from tfrecipe.lockfile.pins import PypiFile
from tfrecipe.once import Once
from tfrecipe.resolve.pypi.dependencies import (
    Dependency,
    Identifier,
    RequirementParser,
    Requirements,
    UnreadableError,
)
from tfrecipe.resolve.pypi.finder import PackageFinder
from tfrecipe.resolve.pypi.prefetch import Prefetcher
from tfrecipe.resolve.pypi.release import Release
from tfrecipe.resolve.pypi.request import PypiRequest
from tfrecipe.sources.pypi_indexes import SearchedIndex

# The errors that are a file's own fault, so that another release may do.
_BROKEN_FILE = ("bad-wheel", "bad-archive")


@attrs.frozen
class Candidate:
    """Pairs an identifier with a release that could satisfy it.

    `release` is None for a project that another component supplies.
    """

    use: Identifier
    release: Release | None


Edge = RequirementInformation[Dependency, Candidate]


class Provider(resolvelib.AbstractProvider[Dependency, Candidate, Identifier]):
    """Offers each project's releases: the locked one first, and then the finder's in order."""

    def __init__(
        self,
        problem: PypiRequest,
        preferred: Mapping[str, PypiFile],
        finder: PackageFinder,
        prefetcher: Prefetcher,
    ) -> None:
        self.problem, self.preferred, self.finder, self.prefetcher = problem, preferred, finder, prefetcher
        self.parser = RequirementParser(problem, finder.python)
        # Projects with a higher rank are decided earlier.
        self.ranks: dict[str, int] = {}
        self.refused: dict[str, dict[str, Finding]] = {}
        # The releases that were looked into and found unusable, each with the reason.
        self.unreadable: dict[Release, str] = {}
        self.for_other_python: dict[Release, str] = {}
        self._requirements: dict[Candidate, Requirements] = {}
        self._anticipated: set[str] = set()
        # In each of its rounds, resolvelib checks all the choices so far again.
        self._meets = cache(self._check)
        self._locked_file, self._in_order = Once(self._find_locked_file), Once(self._order)

    def identify(self, requirement_or_candidate: Dependency | Candidate) -> Identifier:
        """Return the identifier under which resolvelib files a requirement or candidate."""
        return requirement_or_candidate.use

    def get_preference(
        self,
        identifier: Identifier,
        resolutions: Mapping[Identifier, Candidate],
        candidates: Mapping[Identifier, Iterator[Candidate]],
        information: Mapping[Identifier, Iterator[Edge]],
        backtrack_causes: Sequence[Edge],
    ) -> tuple[int, bool, bool, bool, str, bool, str]:
        """Return the sort key by which the next project to decide is chosen."""
        project = identifier.project
        return (
            -self.ranks.get(project, 0),
            not _is_pinned([known.requirement for known in information[identifier]]),
            all(cause.requirement.use.project != project for cause in backtrack_causes),
            project not in self.preferred,
            project,
            *_tie_breakers(identifier),
        )

    def find_matches(
        self,
        identifier: Identifier,
        requirements: Mapping[Identifier, Iterator[Dependency]],
        incompatibilities: Mapping[Identifier, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        """Return a generator of the candidates that satisfy all requirements, which reads metadata lazily."""
        project = identifier.project
        reqs = [req for use in {identifier, Identifier(project)} for req in requirements.get(use, ())]
        refused = set(incompatibilities[identifier])

        def matches() -> Iterator[Candidate]:
            if project in self.problem.supplied:
                supplied = Candidate(identifier, None)
                if supplied not in refused and all(self.is_satisfied_by(req, supplied) for req in reqs):
                    yield supplied
                return
            self._require_dates(project, reqs)
            # Files of one version are taken to require the same, so only the best readable one is offered.
            offered: set[Version] = set()
            for release in self.offers(project, reqs):
                if release.version not in offered and self._is_usable(
                    choice := Candidate(identifier, release)
                ):
                    offered.add(release.version)
                    if choice not in refused:
                        yield choice
                elif release in self.for_other_python:
                    offered.add(release.version)

        return matches

    def fitting(self, project: str, reqs: Sequence[Dependency]) -> list[Release]:
        """List the releases that satisfy some requirements by what the index says, in the order to try."""
        return list(self.offers(project, reqs))

    def offers(self, project: str, reqs: Sequence[Dependency]) -> Iterable[Release]:
        """Yield what `fitting` lists, one by one. The first of hundreds is usually the one that is chosen."""
        is_pinned = _is_pinned(reqs)
        allows_prereleases = self.problem.options.prereleases or any(map(_asks_for_prereleases, reqs))

        def satisfies(release: Release) -> bool:
            return all(self._meets(req, release) for req in reqs)

        def fits(release: Release) -> bool:
            # PEP 592 allows a yanked file where it is pinned with ==, or is locked already.
            return satisfies(release) and (not release.file.yanked or is_pinned)

        @cache
        def has_final(source: SearchedIndex) -> bool:
            finals = (r for r in others if r.source is source and not r.version.is_prerelease)
            return any(r.source is source and satisfies(r) for r in locked) or any(map(fits, finals))

        yield from filter(satisfies, first := self._locked_file(project))
        locked, others = self._in_order(project)
        yield from (release for release in locked if release not in first and satisfies(release))
        for release in filter(fits, others):
            # Pre-releases count where an index has nothing else that fits.
            if allows_prereleases or not release.version.is_prerelease or not has_final(release.source):
                yield release

    def _find_locked_file(self, project: str) -> list[Release]:
        pin = self.preferred.get(project)
        found = self.finder.named(project, pin.filename) if pin else []
        return [release for release in found if pin and str(release.version) == pin.version]

    def _order(self, project: str) -> tuple[list[Release], list[Release]]:
        """Return the files of a project's locked version, and then the others."""
        releases = self._ranked(project)
        if not (pin := self.preferred.get(project)):
            return [], releases
        is_locked = [str(release.version) == pin.version for release in releases]
        return list(compress(releases, is_locked)), list(compress(releases, map(not_, is_locked)))

    def _ranked(self, project: str) -> list[Release]:
        """List a project's releases, with those that suit TensorFlow first within each index."""
        releases, checker = self.finder.of(project), self.problem.checker
        if not checker or project not in family():
            return releases
        sources = list(dict.fromkeys(release.source for release in releases))

        def rank(release: Release) -> tuple[object, ...]:
            reluctance = checker.reluctance(
                project, str(release.version), release.file.uploaded, release.is_wheel
            )
            return sources.index(release.source), bool(release.file.yanked), reluctance

        return sorted(releases, key=rank)

    def _require_dates(self, project: str, reqs: list[Dependency]) -> None:
        """Raise `ConflictError` if `as_of` applies, and the main index dates none of the files."""
        cutoff = next((req.cutoff for req in reqs if req.cutoff), None)
        releases = self.finder.of(project) if cutoff else []
        if releases and not any(r.file.uploaded or r.source.name for r in releases):
            message = (
                f"{project} is wanted as of {cutoff}, but {releases[0].source.index.label} gives no upload "
                "dates, as is usual for an index that serves only HTML"
            )
            hint = (
                "Lock through an index that gives dates; that lock will install from this one too. "
                "Or set `as_of = false`, and bound the versions yourself."
            )
            raise ConflictError("no-upload-dates", message, hint)

    def _is_usable(self, candidate: Candidate) -> bool:
        release = candidate.release
        assert release
        try:
            if not self.finder.suits_python(wanted := self.finder.metadata.of(release).requires_python):
                self.for_other_python[release] = wanted
                return False
            self.requirements_of(candidate)
        except (UnreadableError, FetchError) as error:
            if isinstance(error, FetchError) and error.code not in _BROKEN_FILE:
                raise
            self.unreadable[release] = str(error)
            return False
        return True

    def is_satisfied_by(self, requirement: Dependency, candidate: Candidate) -> bool:
        """Return whether a candidate meets a requirement's bounds and date, and the catalog's rules."""
        if candidate.release is None:
            version = self.problem.supplied[candidate.use.project].version
            return version is None or requirement.specifier.contains(version, prereleases=True)
        return self._meets(requirement, candidate.release)

    def _check(self, req: Dependency, release: Release) -> bool:
        return (
            req.exactly in (None, release)
            and req.specifier.contains(release.version, prereleases=True)
            and is_in_time(release, req)
            and not self._is_refused(req, release)
        )

    def _is_refused(self, req: Dependency, release: Release) -> bool:
        checker = self.problem.checker
        if not checker or not checker.cares_about(release.project):
            return False
        if finding := checker.refusal_of(*req.parent_release, (release.project, str(release.version))):
            self.refused.setdefault(release.project, {}).setdefault(finding.rule, finding)
        return finding is not None

    def get_dependencies(self, candidate: Candidate) -> list[Dependency]:
        """List what a candidate requires."""
        return self.anticipate(self.requirements_of(candidate).dependencies)

    def requirements_of(self, candidate: Candidate) -> Requirements:
        """Return what a candidate requires, after the recipe's options."""
        if candidate not in self._requirements:
            self._requirements[candidate] = self._read_requirements(candidate)
        return self._requirements[candidate]

    def _read_requirements(self, candidate: Candidate) -> Requirements:
        use, release = candidate.use, candidate.release
        if release is None:
            return self._supplied_requirements(use)
        stated = None if release.is_wheel else self.problem.sdist_requires.get(use.project)
        specs = self.finder.metadata.of(release).requires if stated is None else stated
        undeclared = self.problem.checker.undeclared(use.project) if self.problem.checker else ()
        parsed = self.parser.parse([*(specs or ()), *undeclared], str(release), use.extras, use.cutoff)
        reqs = parsed.dependencies
        if self.problem.checker and self.problem.checker.cares_about(use.project):
            reqs = [attrs.evolve(req, parent_release=((use.project, str(release.version)),)) for req in reqs]
        if use != Identifier(use.project):
            reqs = [Dependency(Identifier(use.project), str(release), exactly=release), *reqs]
        return Requirements(reqs, parsed.overrides)

    def further_extras(self, use: Identifier) -> list[str]:
        """List the extras of a supplied project that are asked for, and that its component lacks."""
        return [extra for extra in use.extras if extra not in self.problem.supplied[use.project].extras]

    def _supplied_requirements(self, use: Identifier) -> Requirements:
        """Return what the extras of a supplied project add. Its component brings its other requirements."""
        if not (extras := self.further_extras(use)):
            return Requirements()
        specs = self.problem.supplied[use.project].requirements() or ()
        optional = [spec for spec in specs if re.search(r";.*\bextra\b", spec)]
        return self.parser.parse(optional, f"{use.project}[{','.join(extras)}]", extras, use.cutoff)

    def anticipate(self, reqs: list[Dependency]) -> list[Dependency]:
        """Start fetching what the solver will want for the projects that are new to it, and return `reqs`."""
        for project in dict.fromkeys(req.use.project for req in reqs):
            if project not in self._anticipated and project not in self.problem.supplied:
                self._anticipated.add(project)
                self.prefetcher.start(
                    self._warm, project, [req for req in reqs if req.use.project == project]
                )
        return reqs

    def _warm(self, project: str, reqs: list[Dependency]) -> None:
        """Read a project's page and its likeliest release, and go on to what that requires.

        This runs in a thread, so it changes nothing that the solver's choices depend on.
        """

        def in_order() -> Iterator[Release]:
            yield from self._locked_file(project)
            yield from chain(*self._in_order(project))

        likely = (
            release
            for release in in_order()
            if all(req.specifier.contains(release.version, prereleases=False) for req in reqs)
            and all(is_in_time(release, req) for req in reqs)
        )
        if (release := next(likely, None)) and (metadata := self.finder.metadata.if_cheap(release)):
            extras = [extra for req in reqs for extra in req.use.extras]
            needs = self.parser.parse(metadata.requires or (), str(release), extras, reqs[0].cutoff)
            self.anticipate(needs.dependencies)


def is_in_time(release: Release, req: Dependency) -> bool:
    """Return whether a release is within a requirement's `as_of`. An extra index's undated files are."""
    if req.cutoff is None:
        return True
    return release.file.uploaded <= req.cutoff if release.file.uploaded else release.source.name is not None


@cache
def _tie_breakers(identifier: Identifier) -> tuple[bool, str]:
    return identifier == Identifier(identifier.project), str(identifier)


def _asks_for_prereleases(req: Dependency) -> bool:
    """Return whether a bound names a pre-release. "<3.0dev" is written to keep them out, so it does not."""
    return any(bound.prereleases for bound in req.specifier if bound.operator != "<")


def _is_pinned(reqs: Sequence[Dependency]) -> bool:
    return any(req.is_pinned for req in reqs)
