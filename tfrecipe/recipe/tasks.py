"""Defines a recipe's named tasks. They are not locked, so an edited task needs no `realize`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs
import networkx as nx

from tfrecipe.schema.document import ValidationIssue
from tfrecipe.schema.types import Name, Scalar, VariableName
from tfrecipe.text import suggestion


@attrs.frozen(kw_only=True)
class Task:
    """Describes a script that `tfrecipe run` starts by name. A task may consist of `depends_on` alone."""

    run: str = ""
    description: str = ""
    depends_on: tuple[Name, ...] = ()
    # None stands for the project's folder.
    cwd: Path | None = None
    variables: dict[VariableName, Scalar] = attrs.Factory(dict)


def check_tasks(tasks: Mapping[Name, Task]) -> Iterator[ValidationIssue]:
    """Yield the validation issues of a recipe's tasks."""
    for name, task in tasks.items():
        if not task.run.strip() and not task.depends_on:
            yield ValidationIssue(("tasks", name), "a task needs `run` or `depends_on`", incomplete=True)
        for index, other in enumerate(task.depends_on):
            if other not in tasks:
                message = f"no task '{other}'{suggestion(other, tasks)}"
                yield ValidationIssue(("tasks", name, "depends_on", index), message)
    if cycle := next(nx.simple_cycles(_graph(tasks)), None):
        chain = " -> ".join([*cycle, cycle[0]])
        yield ValidationIssue(("tasks", cycle[0]), f"tasks depend on each other: {chain}")


def run_order(tasks: Mapping[Name, Task], name: Name) -> list[Name]:
    """List the tasks that `name` depends on, each once and in the order written, and then `name` itself."""
    return list(nx.dfs_postorder_nodes(_graph(tasks), name))


def _graph(tasks: Mapping[Name, Task]) -> "nx.DiGraph[Name]":
    return nx.DiGraph({name: task.depends_on for name, task in tasks.items()})
