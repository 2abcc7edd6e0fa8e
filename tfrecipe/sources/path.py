"""Pin local files and directories by their content, and copy them into the store."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tfrecipe.digest import Sha256, hash_file, hash_tree
from tfrecipe.errors import FetchError, InputError
from tfrecipe.files import copy_tree, walk
from tfrecipe.lockfile.pins import EditablePin, FolderPin, LocalFilePin, Pin
from tfrecipe.recipe.discovery import project_of
from tfrecipe.recipe.model import Component
from tfrecipe.schema.types import FileName
from tfrecipe.sources.base import Context, Fetchable, PinOptions, SourceKind, UnpackTarget
from tfrecipe.sources.download import Download
from tfrecipe.sources.editable import pin_editable
from tfrecipe.sources.exclude import Pattern
from tfrecipe.sources.folder_selection import IGNORED_NAMES, Selection, select
from tfrecipe.sources.links import warn_of_outward_links
from tfrecipe.sources.url import place_file, unpacks
from tfrecipe.stamps import observe
from tfrecipe.text import display_path, format_list


class LocalFileSource(SourceKind[LocalFilePin]):
    """Supplies a local file, which enters the store as a download does."""

    def inputs(self, pin: LocalFilePin, context: Context) -> Sequence[Fetchable]:
        """List the file as a download from a file:// URL."""
        assert pin.sha256
        url = context.absolute(pin.path).as_uri()
        return [Download(name=pin.filename, sha256=pin.sha256, size=pin.size, mirrors=lambda: [url])]

    def unpack(self, pin: LocalFilePin, placement: UnpackTarget, context: Context) -> None:
        """Unpack the file if it is an archive, and otherwise copy it."""
        place_file(pin, placement, context)


class FolderSource(SourceKind[FolderPin]):
    """Supplies a local directory, which is read in place and needs no fetching."""

    def unpack(self, pin: FolderPin, placement: UnpackTarget, context: Context) -> None:
        """Copy the directory without its excluded files, and verify the copy against the pin."""
        folder, copy = context.absolute(pin.path), placement.staging.path
        names = set(pinned_names(pin, context))
        copy_tree(folder, copy, lambda name: name not in names)
        # Empty directories are not pinned, because git drops them. Remove them so that no build uses them.
        for path in reversed(
            [Path(entry.path) for _, entry in walk(copy) if entry.is_dir(follow_symlinks=False)]
        ):
            if not any(path.iterdir()):
                path.rmdir()
        # The copy is what gets built, so the copy is what is verified.
        if (found := tree_hash(copy)) != pin.tree:
            raise _changed(pin, found, names, context)


def pinned_names(pin: FolderPin | EditablePin, context: Context) -> list[str]:
    """List the names in a pinned folder that its hash covers."""
    folder = context.absolute(pin.path)
    tree = pin.tree if isinstance(pin, FolderPin) else None
    return _names_for(tree, folder, select(folder, pin.exclude, pin.gitignore, context))


def tree_hash(folder: Path) -> Sha256:
    """Hash everything in a folder."""
    return hash_tree(folder, (name for name, _ in walk(folder)))


def _names_for(tree: Sha256 | None, folder: Path, selection: Selection) -> list[str]:
    """Return a selection's names, with its by-products if `tree` covers those, as in older locks."""
    everything = [*selection.names, *selection.by_products]
    if tree and selection.by_products and hash_tree(folder, everything) == tree:
        for name in selection.by_products:
            observe(folder / name)
        return everything
    return selection.names


def _changed(pin: FolderPin, found: Sha256, names: set[str], context: Context) -> FetchError:
    """Make the error for a folder that has changed. A lock has no hash per file, so times must tell."""
    folder, times = context.absolute(pin.path), {}
    for name in names:
        with suppress(FileNotFoundError):
            if not (folder / name).is_dir():
                times[name] = (folder / name).lstat().st_ctime_ns
    newest = sorted(times, key=times.__getitem__, reverse=True)[:3]
    message = (
        f"{display_path(folder)} changed after it was locked: expected {pin.tree}, found {found}. "
        f"Its most recently changed files: {format_list(newest) or 'none'}"
    )
    hint = "Run the command again. If a program keeps writing there, add its files to `exclude`."
    return FetchError("hash-mismatch", message, hint, files=newest)


def _report_unmatched(folder: Path, selection: Selection, context: Context) -> None:
    """Warn of each pattern that matches nothing. Refuse one that misses the very file that it names."""
    top, names = folder.resolve(), set(selection.names)
    for pattern in selection.unmatched:
        problem = f"the `exclude` pattern {pattern.written!r} matches nothing in {display_path(folder)}"
        bases = (context.recipe_file.parent, project_of(context.recipe_file), folder)
        for base in () if pattern.is_negated else bases:
            path = Path(os.path.normpath(base / os.path.expanduser(pattern.written)))
            for meant in (f"/{path.relative_to(root)}" for root in (folder, top) if root in path.parents):
                if any(map(Pattern(meant).matches, names)):
                    hint = f"Patterns start from the source's own folder: write {meant!r}."
                    raise InputError("bad-recipe", problem, hint)
        # These are left out anyway, and whether they are there is chance.
        if IGNORED_NAMES.isdisjoint(pattern.written.split("/")):
            context.reporter.warn(problem)


def pin_path(component: Component, previous: Pin | None, pinning: PinOptions) -> Pin:
    """Hash a local file or folder, and check it against the recipe's `sha256`, if there is one."""
    path, context = component.path, pinning.context
    assert path
    if component.editable:
        if component.exclude and path.is_dir():
            _report_unmatched(path, select(path, component.exclude, EditablePin.gitignore, context), context)
        return pin_editable(component, context)
    pin: FolderPin | LocalFilePin
    observe(path)
    if path.is_dir():
        gitignore = bool(component.gitignore)
        selection = select(path, component.exclude, gitignore, context, observed=True)
        _report_unmatched(path, selection, context)
        warn_of_outward_links(display_path(path), path, selection.names, context.reporter)
        known = component.sha256 or (previous.tree if isinstance(previous, FolderPin) else None)
        found = hash_tree(path, _names_for(known, path, selection))
        pin = FolderPin(
            path=context.relative(path), tree=found, exclude=component.exclude, gitignore=gitignore
        )
    elif component.exclude:
        message = f"`exclude` applies only to a folder, and {display_path(path)} is a file"
        raise InputError("bad-recipe", message, "Unpack it and name the folder, or remove `exclude`.")
    else:
        found = hash_file(path)
        pin = LocalFilePin(
            path=context.relative(path),
            filename=FileName(path.name),
            sha256=found,
            size=path.stat().st_size,
            unpack=unpacks(component, path.name),
        )
    if component.sha256 not in (None, found):
        message = (
            f"{display_path(path)} is not the pinned one: expected sha256 {component.sha256}, found {found}"
        )
        raise FetchError("hash-mismatch", message, "Restore it, or change `sha256` if you trust it.")
    return pin
