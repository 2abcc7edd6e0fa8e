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
    needed = {need for node in graph.values() for need in _edges(node)}
    # A waiting row has a name, a depth, whether it is needed only to run, and whether it is last.
    waiting = [(name, 0, False, True) for name in reversed(list(graph)) if name not in needed]
    stems: list[str] = []
    while waiting:
        name, depth, to_run, is_last = waiting.pop()
        fork, stem = ("", "") if not depth else ("└── ", "    ") if is_last else ("├── ", "│   ")
        del stems[depth:]
        edges = _edges(graph[name])
        repeated = name in drawn and bool(edges)
        drawn.add(name)
        marks = " (to run)" * to_run + " (*)" * repeated
        yield f"{''.join(stems)}{fork}{_label(name, graph[name])} [{graph[name].status}]{marks}"
        stems.append(stem)
        for index, need in enumerate(() if repeated else reversed(edges)):
            waiting.append((need, depth + 1, edges[need], not index))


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
