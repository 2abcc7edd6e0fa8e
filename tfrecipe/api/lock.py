"""Implement `tfrecipe lock`, which pins every input of a recipe."""

from collections.abc import Iterable
from pathlib import Path

import attrs
from packaging.utils import canonicalize_name

from tfrecipe.api.session import RecipeLike, load, open_context
from tfrecipe.catalog.rules import Finding
from tfrecipe.errors import InputError
from tfrecipe.lockfile.diff import changes
from tfrecipe.lockfile.model import Lock
from tfrecipe.recipe.discovery import is_installed_copy
from tfrecipe.recipe.model import Recipe
from tfrecipe.reporter import Reporter
from tfrecipe.resolve.ensure_lock import (
    LockMode,
    ensure_lock,
    read_lock_file,
    warn_of_findings,
    write_lock_file,
)
from tfrecipe.resolve.unmeasured import report_unmeasured
from tfrecipe.sources.base import Context
from tfrecipe.text import suggestion


@attrs.frozen(kw_only=True)
class LockResult:
    """Describes a lock after `lock` has run.

    `status` is "created", "updated" or "fresh". `pending` says, per component, which pins are missing.
    `findings` are the compatibility rules' warnings. `unmeasured` has the newly pinned companions of
    TensorFlow that were chosen by date, with their versions.
    """

    recipe: Path
    path: Path
    status: str
    changes: list[str]
    pending: dict[str, list[str]]
    findings: list[Finding]
    unmeasured: dict[str, str] = attrs.Factory(dict)


def lock(
    recipe: RecipeLike = None,
    *,
    check: bool = False,
    upgrade: bool | Iterable[str] = False,
    offline: bool = False,
    allow_pending: bool = False,
    reporter: Reporter | None = None,
) -> LockResult:
    """Bring a recipe's lock up to date. With `check`, write nothing and raise if it is stale.

    `upgrade` names the components or packages whose pins may move, or is True for all of them.
    """
    loaded = load(recipe)
    if check and upgrade:
        raise InputError("usage", "a check moves no pin", "Use --check or --upgrade, not both.")
    with open_context(loaded.path, reporter, offline=offline or check or None) as context:
        previous = read_lock_file(context)
        new = ensure_lock(
            loaded,
            context,
            LockMode.LOCKED if check else LockMode.PREVIEW,
            upgrade=_upgrades(upgrade, loaded, previous),
            allow_pending=allow_pending,
        )
        if new != previous:
            if is_installed_copy(loaded.path):
                message = f"{loaded.name} is shipped with tfrecipe, and so is its lock"
                hint = f'Write a recipe of your own with extends = "{loaded.name}", and lock that.'
                raise InputError("read-only", message, hint)
            write_lock_file(new, context)
        _warn_of_pending(new, context)
        return LockResult(
            recipe=loaded.path,
            path=context.lock_file,
            status="created" if previous is None else "fresh" if new == previous else "updated",
            changes=changes(previous, new) if previous else [],
            pending=new.pending,
            findings=warn_of_findings(new, context),
            unmeasured=report_unmeasured(previous, new, context.reporter),
        )


def _upgrades(upgrade: bool | Iterable[str], recipe: Recipe, previous: Lock | None) -> bool | frozenset[str]:
    if isinstance(upgrade, bool):
        return upgrade
    nodes = previous.components if previous else {}
    known = {*recipe.components, *nodes, *(name for node in nodes.values() for name in node.packages())}
    names = set()
    for name in [upgrade] if isinstance(upgrade, str) else upgrade:
        if not (spellings := known & {name, canonicalize_name(name)}):
            message = f"{recipe.name} has no component or package '{name}'{suggestion(name, known)}"
            raise InputError("no-component", message)
        names |= spellings
    return frozenset(names)


def _warn_of_pending(new: Lock, context: Context) -> None:
    for name, reasons in new.pending.items():
        context.reporter.warn(
            f"{name} is pending, and nothing that needs it can be built: {'; '.join(reasons)}"
        )
