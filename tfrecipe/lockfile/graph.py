"""Hold the dependency graph of a recipe's or a lock's components in networkx.

The graph gives the build order, closures, cycles and the chains that `why` prints. It does not choose
versions: the solvers in `tfrecipe.resolve` have done that before a lock has a graph.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, Generic, Protocol, TypeVar

import networkx as nx

from tfrecipe.errors import InputError

N = TypeVar("N", bound=str)


class HasDependencies(Protocol):
    """Describes what the graph reads from a recipe's component or a lock's node."""

    @property
    def needs(self) -> tuple[str, ...]:
        """Return the names of the components that its build sees."""

    @property
    def run_needs(self) -> tuple[str, ...]:
        """Return the names of the components that its result needs at run time."""


class DependencyGraph(Generic[N]):
    """Answers questions about a directed graph whose edges point from a component to its dependencies.

    An edge has the attribute `build`, `run` or both, for `needs` and `run_needs`.
    """

    def __init__(self, components: Mapping[N, HasDependencies]) -> None:
        self._graph: nx.DiGraph[Any] = nx.DiGraph()
        self._graph.add_nodes_from(sorted(components))
        for name, component in sorted(components.items()):
            self._graph.add_edges_from(((name, need) for need in component.needs), build=True)
            self._graph.add_edges_from(((name, need) for need in component.run_needs), run=True)
        edges = self._graph.edges
        self._runtime = nx.subgraph_view(self._graph, filter_edge=lambda *edge: "run" in edges[edge])

    def find_cycle(self) -> list[N]:
        """Return a path that ends where it began, or an empty list if the graph has no cycle."""
        # `find_cycle` alone takes quadratic time on a graph that has none.
        if nx.is_directed_acyclic_graph(self._graph):
            return []
        path = [edge[0] for edge in nx.find_cycle(self._graph)]
        return [*path, path[0]]

    def require_acyclic(self) -> None:
        """Raise an `InputError` that names a cycle, if the graph has one."""
        if cycle := self.find_cycle():
            hint = "Remove one of these from `needs`, `run_needs` or `requires`."
            raise InputError("cycle", f"components need each other: {' -> '.join(cycle)}", hint, cycle=cycle)

    @cached_property
    def build_order(self) -> list[N]:
        """List each component after all its dependencies. Ties go by name, so the order never varies."""
        self.require_acyclic()
        return list(nx.lexicographical_topological_sort(self._graph.reverse(copy=False)))

    def closure(self, names: Iterable[str]) -> list[N]:
        """List the named components and all their build and run-time dependencies, in build order."""
        found = _reachable(self._graph, names)
        return [name for name in self.build_order if name in found]

    def runtime_closure(self, names: Iterable[str]) -> list[N]:
        """List the named components and all that their results need at run time, sorted by name."""
        return sorted(_reachable(self._runtime, names))

    @property
    def roots(self) -> list[N]:
        """List the components that no build needs, sorted by name."""
        needed = {need for _, need, labels in self._graph.edges(data=True) if "build" in labels}
        return sorted(name for name in self._graph if name not in needed)

    def chains_to(self, name: N) -> list[list[N]]:
        """Return the shortest path to a component from each dependant that nothing else depends on."""
        tops = sorted(other for other in nx.ancestors(self._graph, name) if not self._graph.in_degree(other))
        return [nx.shortest_path(self._graph, top, name) for top in tops]


def _reachable(graph: "nx.Graph[Any]", names: Iterable[str]) -> set[Any]:
    return set(chain.from_iterable(nx.bfs_layers(graph, list(names))))
