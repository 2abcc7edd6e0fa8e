"""Runs resolvelib over one request, and keeps what is needed to explain a failure."""

from collections import defaultdict
from collections.abc import Mapping, Set
from contextlib import suppress

import resolvelib
from resolvelib.resolvers import Criterion

from tfrecipe.resolve.pypi.dependencies import Dependency, Identifier
from tfrecipe.resolve.pypi.provider import Candidate, Edge, Provider
from tfrecipe.resolve.pypi.release import Release

MAX_ROUNDS = 20_000


class _RestartError(Exception):
    pass


class Search(resolvelib.BaseReporter[Dependency, Candidate, Identifier]):
    """Searches for a solution, and restarts when no release of a project fits.

    After a restart that project and its requirers are decided first. Backtracking would first try every
    release of each unrelated project that was chosen earlier. It also restarts when a release is rejected
    only for such an earlier choice, or else the newest numpy would push numba back to an ancient release.

    With `patience`, the search gives up once it has rejected that many releases besides those in `rejected`,
    whose metadata is at hand.
    """

    def __init__(
        self, provider: Provider, patience: int | None = None, rejected: Set[Release | None] = frozenset()
    ) -> None:
        self.provider, self._patience = provider, patience
        self.rejected, self._known = set(rejected), len(rejected)
        self.roots = {
            name: provider.parser.parse(request.specs, name, (), request.as_of)
            for name, request in sorted(provider.problem.requests.items())
        }
        # By project, the requirements on it that the search met, in order.
        self.edges: defaultdict[str, dict[Edge, None]] = defaultdict(dict)
        # The sets of requirements on one project for which no candidate was left, the latest last.
        self.dead_ends: list[list[Edge]] = []
        # Each project restarts the search at most once for each cause.
        self._promoted: set[tuple[str, str]] = set()
        self._last_rejected: str | None = None

    def run(self) -> Mapping[Identifier, Candidate] | None:
        """Return a solution, or None if there is none. Raise `ResolutionTooDeep` on giving up."""
        reqs = self.provider.anticipate([req for root in self.roots.values() for req in root.dependencies])
        while True:
            try:
                with suppress(_RestartError):
                    return resolvelib.Resolver(self.provider, self).resolve(reqs, MAX_ROUNDS).mapping
            except resolvelib.ResolutionImpossible as error:
                by_project = defaultdict(list)
                for cause in error.causes:
                    by_project[cause.requirement.use.project].append(cause)
                # The causes of a rejection are on record already, and apart for each candidate.
                self.dead_ends = self.dead_ends or list(by_project.values())
                return None

    def adding_requirement(self, requirement: Dependency, parent: Candidate | None) -> None:
        """Record who requires a project."""
        self.edges[requirement.use.project][Edge(requirement, parent)] = None

    def rejecting_candidate(self, criterion: Criterion[Dependency, Candidate], candidate: Candidate) -> None:
        """Record the requirements that a candidate's own clash with."""
        self._last_rejected = candidate.use.project
        self.rejected.add(candidate.release)
        self.dead_ends.append(list(criterion.information))
        if self._patience and (
            len(self.rejected) - self._known > self._patience or len(self.dead_ends) > 50 * self._patience
        ):
            raise resolvelib.ResolutionTooDeep(len(self.dead_ends))
        if self._is_only_a_choice([edge.requirement for edge in criterion.information], candidate):
            self._promote(candidate.use.project, "choice")

    def _is_only_a_choice(self, reqs: list[Dependency], candidate: Candidate) -> bool:
        """Return whether requirements clash only with the file already chosen for another project.

        resolvelib revises a choice by itself, but not one that an identifier with extras or a date holds.
        """
        project, declared = reqs[0].use.project, [req for req in reqs if not req.exactly]
        is_held = project != candidate.use.project and len(declared) < len(reqs)
        return is_held and bool(self.provider.fitting(project, declared))

    def resolving_conflicts(self, causes: object) -> None:
        """Restart in place of backtracking, the first time that a project has no candidate left."""
        if self._last_rejected:
            self._promote(self._last_rejected, "exhausted")

    def _promote(self, project: str, cause: str) -> None:
        if (project, cause) in self._promoted:
            return
        self._promoted.add((project, cause))
        promoted: str | None = project
        while promoted:
            self.provider.ranks[promoted] = len(self._promoted)
            parent = next(iter(self.edges[promoted])).parent
            promoted = parent.use.project if parent else None
        raise _RestartError
