"""Implement `tfrecipe diff` and `tfrecipe graph`."""

from pathlib import Path

import attrs

from tfrecipe.api.session import load, open_context
from tfrecipe.build.isolation import Isolation
from tfrecipe.build.plan import PlanOptions, make_plan
from tfrecipe.errors import InputError, MachineError
from tfrecipe.lockfile.diff import changes, remade
from tfrecipe.lockfile.io import read_lock
from tfrecipe.lockfile.model import ROLES_OUTSIDE_ENVIRONMENTS, Lock
from tfrecipe.lockfile.pins import HostPin
from tfrecipe.machine import require_linux
from tfrecipe.reporter import Reporter
from tfrecipe.resolve.ensure_lock import LockMode, ensure_lock, read_lock_file, warn_of_findings
from tfrecipe.sources.base import Context
from tfrecipe.text import display_path


@attrs.frozen(kw_only=True)
class DiffResult:
    """Describes how two locks differ.

    `rebuild` lists the builds that would run again, and `refetch` the other components that would be unpacked
    again.
    """

    changes: list[str]
    components: dict[str, dict[str, object]]
    rebuild: list[str]
    refetch: list[str]
    reasons: dict[str, list[str]]


@attrs.frozen(kw_only=True)
class GraphNode:
    """Describes a component for `tfrecipe graph`.

    `status` is built, missing, pending, host, pinned (never built or installed here) or unknown.
    """

    role: str | None
    version: str | None
    status: str
    needs: list[str]
    run_needs: list[str]


def diff(first: str | None, second: str | None, reporter: Reporter) -> DiffResult:
    """Compare two locks or recipes.

    Given one recipe, compare its lock with what locking would produce now.
    """
    if first and second:
        old, new = _named_lock(first, reporter), _named_lock(second, reporter)
    else:
        if first and first.endswith(".lock"):
            raise InputError("usage", "one lock has nothing to differ from", "Give two, or one recipe.")
        recipe = load(first)
        with open_context(recipe.path, reporter) as context:
            if (previous := read_lock_file(context)) is None:
                raise InputError(
                    "no-lock", f"{display_path(context.lock_file)} does not exist", "Run `tfrecipe lock`."
                )
            old, new = previous, ensure_lock(recipe, context, LockMode.PREVIEW)
            warn_of_findings(new, context)
    components: dict[str, dict[str, object]] = {}
    for name in sorted(old.components.keys() | new.components.keys()):
        before, after = old.components.get(name), new.components.get(name)
        if before != after:
            was, now = before.packages() if before else {}, after.packages() if after else {}
            components[name] = {
                "status": "changed" if before and after else "added" if after else "removed",
                "old": before and before.version,
                "new": after and after.version,
                "packages": {
                    p: [was.get(p), now.get(p)] for p in sorted({*was, *now}) if was.get(p) != now.get(p)
                },
            }
    reasons = remade(old, new)
    return DiffResult(
        changes=changes(old, new),
        components=components,
        rebuild=[name for name in reasons if new.components[name].build],
        refetch=[name for name in reasons if not new.components[name].build],
        reasons={str(name): why for name, why in reasons.items()},
    )


def _named_lock(argument: str, reporter: Reporter) -> Lock:
    path = Path(argument)
    # A pipe counts too, so that `diff <(git show HEAD:locks/x.lock) x` works.
    if path.suffix == ".lock" or (path.exists() and not path.is_dir() and path.suffix != ".toml"):
        return read_lock(path.absolute())
    recipe = load(argument)
    with open_context(recipe.path, reporter) as context:
        return ensure_lock(recipe, context, LockMode.PREVIEW)


def graph(argument: str | None, reporter: Reporter) -> dict[str, GraphNode]:
    """Return a recipe's components with their dependencies, and whether each is built."""
    recipe = load(argument)
    with open_context(recipe.path, reporter) as context:
        lock = ensure_lock(recipe, context, LockMode.ALLOW_STALE)
        statuses = _statuses(lock, context)
    return {
        name: GraphNode(
            role=node.role,
            version=node.version,
            status=statuses[name],
            needs=list(node.needs),
            run_needs=list(node.run_needs),
        )
        for name, node in lock.components.items()
    }


def _statuses(lock: Lock, context: Context) -> dict[str, str]:
    nodes = lock.components
    planned = {}
    try:
        require_linux()
        names = [name for name in nodes if nodes[name].role not in ROLES_OUTSIDE_ENVIRONMENTS]
        plan = make_plan(lock, Isolation(context, may_fetch=False), context, PlanOptions(only=tuple(names)))
        planned = {name: "built" if step.entry.exists() else "missing" for name, step in plan.steps.items()}
    except MachineError as error:
        context.reporter.warn(f"cannot tell what is built: {error.message}")
    statuses = {}
    for name, node in nodes.items():
        is_outside = node.role in ROLES_OUTSIDE_ENVIRONMENTS
        own = "pending" if node.pending else "host" if isinstance(node.source, HostPin) else None
        statuses[str(name)] = own or planned.get(name, "pinned" if is_outside else "unknown")
    return statuses
