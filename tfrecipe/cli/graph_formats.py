"""Draw a dependency graph as a tree, as DOT or as Mermaid. The last two dash run-time-only edges."""

import json
from collections.abc import Iterator, Mapping

from tfrecipe.api.diff import GraphNode

Graph = Mapping[str, GraphNode]

_COLOURS = {"built": "#c8e6c9", "missing": "#ffe0b2", "pending": "#ffcdd2"}
_PLAIN = "#eeeeee"


def tree(graph: Graph) -> Iterator[str]:
    """Yield the lines of a text tree. A component's dependencies are drawn once, and (*) marks a repeat."""
    drawn: set[str] = set()

    def branch(name: str, lead: str, indent: str, to_run: bool) -> Iterator[str]:
        edges = _edges(graph[name])
        repeated = name in drawn and bool(edges)
        drawn.add(name)
        marks = " (to run)" * to_run + " (*)" * repeated
        yield f"{lead}{_label(name, graph[name])} [{graph[name].status}]{marks}"
        for index, (need, only_to_run) in enumerate(() if repeated else edges.items(), 1):
            fork, stem = ("└── ", "    ") if index == len(edges) else ("├── ", "│   ")
            yield from branch(need, indent + fork, indent + stem, only_to_run)

    needed = {need for node in graph.values() for need in _edges(node)}
    for name in graph:
        if name not in needed:
            yield from branch(name, "", "", False)


def dot(graph: Graph) -> Iterator[str]:
    """Yield the lines of a Graphviz graph, with nodes coloured by status."""
    yield "digraph recipe {"
    yield "  node [shape=box, style=filled];"
    for name, node in graph.items():
        label = _quote(f"{_label(name, node)}\n{node.status}")
        yield f'  {_quote(name)} [label={label}, fillcolor="{_COLOURS.get(node.status, _PLAIN)}"];'
    for name, node in graph.items():
        for need, only_to_run in _edges(node).items():
            yield f"  {_quote(name)} -> {_quote(need)}{' [style=dashed]' * only_to_run};"
    yield "}"


def mermaid(graph: Graph) -> Iterator[str]:
    """Yield the lines of a Mermaid flowchart, with nodes coloured by status."""
    # Names such as "end" or "a@b" mean something to Mermaid, so nodes are numbered.
    ids = {name: f"n{index}" for index, name in enumerate(graph)}
    yield "graph TD"
    for name, node in graph.items():
        label = "".join(c if c.isalnum() or c in " .-_@+" else f"#{ord(c)};" for c in _label(name, node))
        yield f'  {ids[name]}["{label}<br>{node.status}"]:::{node.status}'
    for name, node in graph.items():
        for need, only_to_run in _edges(node).items():
            yield f"  {ids[name]} {'-.->' if only_to_run else '-->'} {ids[need]}"
    for status in sorted({node.status for node in graph.values()}):
        yield f"  classDef {status} fill:{_COLOURS.get(status, _PLAIN)},color:#000"


FORMATS = {"tree": tree, "dot": dot, "mermaid": mermaid}


def _edges(node: GraphNode) -> dict[str, bool]:
    """Map each dependency of a node to whether it is needed only at run time."""
    return {need: need not in node.needs for need in sorted({*node.needs, *node.run_needs})}


def _label(name: str, node: GraphNode) -> str:
    return f"{name} {node.version}" if node.version and not name.endswith(node.version) else name


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
