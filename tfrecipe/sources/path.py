"""Pin local files and directories by their content, and copy them into the store."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tfrecipe.digest import Sha256, hash_file, hash_tree
from tfrecipe.errors import FetchError
from tfrecipe.files import copy_tree, walk
from tfrecipe.lockfile.pins import EditablePin, FolderPin, LocalFilePin, Pin
from tfrecipe.recipe.model import Component
from tfrecipe.schema.types import FileName
from tfrecipe.sources.base import Context, Fetchable, PinOptions, SourceKind, UnpackTarget
from tfrecipe.sources.download import Download
from tfrecipe.sources.editable import pin_editable
from tfrecipe.sources.path_filter import path_filter
from tfrecipe.sources.url import place_file, unpacks
from tfrecipe.stamps import observe
from tfrecipe.text import display_path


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
        copy_tree(folder, copy, path_filter(folder, pin.exclude, pin.gitignore, context))
        # Empty directories are not pinned, because git drops them. Remove them so that no build uses them.
        for path in reversed(
            [Path(entry.path) for _, entry in walk(copy) if entry.is_dir(follow_symlinks=False)]
        ):
            if not any(path.iterdir()):
                path.rmdir()
        # The copy is what gets built, so the copy is what is verified.
        if (found := tree_hash(copy)) != pin.tree:
            message = (
                f"{display_path(folder)} changed after it was locked: expected {pin.tree}, found {found}"
            )
            raise FetchError("hash-mismatch", message, "Run the command again.")


def pinned_names(pin: FolderPin | EditablePin, context: Context) -> list[str]:
    """List the relative paths in a pinned directory, leaving out those that are excluded."""
    folder = context.absolute(pin.path)
    return [name for name, _ in walk(folder, path_filter(folder, pin.exclude, pin.gitignore, context))]


def tree_hash(folder: Path, skip: Callable[[str], bool] = lambda name: False) -> Sha256:
    """Hash a directory's tree, leaving out the paths for which `skip` is true."""
    return hash_tree(folder, (name for name, _ in walk(folder, skip)))


def _observed_names(folder: Path, skip: Callable[[str], bool]) -> Iterator[str]:
    for name, entry in walk(folder, skip):
        # Changing a symlink changes its directory, which is observed already.
        if not entry.is_symlink():
            observe(entry.path)
        yield name


def pin_path(component: Component, previous: Pin | None, pinning: PinOptions) -> Pin:
    """Hash a local file or directory, and check the result against the recipe's `sha256` if it has one."""
    path, context = component.path, pinning.context
    assert path
    if component.editable:
        return pin_editable(component, context)
    pin: FolderPin | LocalFilePin
    observe(path)
    if path.is_dir():
        gitignore = bool(component.gitignore)
        found = hash_tree(
            path, _observed_names(path, path_filter(path, component.exclude, gitignore, context))
        )
        pin = FolderPin(
            path=context.relative(path), tree=found, exclude=component.exclude, gitignore=gitignore
        )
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
