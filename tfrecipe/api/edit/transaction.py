"""Validate an edit of a recipe before writing it. `set`, `add` and `remove` share this code."""

from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from tfrecipe.catalog.loader import catalog_of
from tfrecipe.catalog.rules import Finding, check_rules
from tfrecipe.errors import InputError
from tfrecipe.lockfile.io import read_lock
from tfrecipe.recipe.discovery import is_installed_copy, lock_path_of, project_of
from tfrecipe.recipe.editor import Editor
from tfrecipe.recipe.loader import load_recipe
from tfrecipe.recipe.model import Recipe
from tfrecipe.reporter import Reporter
from tfrecipe.resolve.roles.resolver import Resolution, resolve
from tfrecipe.resolve.validation import grandfathered_findings

if TYPE_CHECKING:
    from tfrecipe.api.lock import LockResult


@attrs.frozen(kw_only=True)
class EditResult:
    """Describes an edit of a recipe. `lock` is None unless locking was requested."""

    recipe: Path
    changed: bool
    changes: list[str]
    findings: list[Finding]
    lock: "LockResult | None" = None


def open_editor(path: Path) -> Editor:
    """Open a recipe for editing, or raise `InputError` if it is an installed, shipped recipe."""
    if is_installed_copy(path):
        hint = f"Run `tfrecipe init --from {path.stem}`, and edit the copy."
        raise InputError("read-only", f"{path.stem} is shipped with tfrecipe", hint)
    return Editor(path)


def load_edited(editor: Editor) -> Recipe:
    """Load the recipe with the editor's unsaved changes applied."""
    return load_recipe(editor.path, editor.text())


def dry_resolve(editor: Editor, moving: frozenset[str] = frozenset()) -> Resolution:
    """Resolve the edited recipe offline, raising the conflicts that locking would raise.

    Conflicts that need the network to be seen are missed. The pins of the components in `moving` are not
    kept.
    """
    catalog, lock_file = catalog_of(project_of(editor.path)), lock_path_of(editor.path)
    previous = read_lock(lock_file) if lock_file.exists() else None
    excused = {finding.rule for finding in grandfathered_findings(previous, catalog, moving.__contains__)}
    return resolve(load_edited(editor), catalog, previous, moving.__contains__, excused)


def commit(editor: Editor, changes: list[str], then_lock: bool, reporter: Reporter) -> EditResult:
    """Validate the edit, lock it if requested, and then save it. A failure leaves the recipe unchanged."""
    resolution = dry_resolve(editor)
    findings = check_rules(resolution.stack, resolution.request.catalog, resolution.request.recipe.waive)
    locked = None
    if then_lock:
        # Imported here, to keep the solvers out of a plain edit's start-up.
        from tfrecipe.api.lock import lock

        locked = lock(load_edited(editor), reporter=reporter)
    for finding in () if then_lock else findings:
        reporter.warn(finding.headline)
    changed = editor.save()
    return EditResult(
        recipe=editor.path,
        changed=changed,
        changes=changes if changed else [],
        findings=findings,
        lock=locked,
    )
