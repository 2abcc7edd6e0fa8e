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
    release of each unrelated project that was chosen earlier. With `patience`, the search gives up once it
    has rejected that many releases besides those in `rejected`, whose metadata is at hand.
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
        self._promoted: set[str] = set()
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

    def resolving_conflicts(self, causes: object) -> None:
        """Restart in place of backtracking, the first time that a project has no candidate left."""
        if (project := self._last_rejected) and project not in self._promoted:
            self._promoted.add(project)
            while project:
                self.provider.ranks[project] = len(self._promoted)
                parent = next(iter(self.edges[project])).parent
                project = parent.use.project if parent else None
            raise _RestartError
