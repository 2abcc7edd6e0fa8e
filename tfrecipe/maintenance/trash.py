"""Take the items that `gc` chose out of a store, so that no crash or full disk leaves it unsound."""

import errno
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tfrecipe.environment import generations
from tfrecipe.files import remove_tree
from tfrecipe.store import inventory
from tfrecipe.store.entry import DAMAGED, MANIFEST, OUTLINE, Entry
from tfrecipe.store.inventory import children
from tfrecipe.store.spares import NO_ROOM

# The order for emptying a folder in place. Without the first files it no longer counts as complete, as long
# as the last is there to say so.
_ORDER = {generations.BACKUP: -2, generations.DESCRIPTION: -1, MANIFEST: -1, OUTLINE: 1}
_TRIES = 3


def move_to_trash(kind: str, path: Path, home: Path) -> list[Path]:
    """Rename an item, so that it is never taken for complete when half deleted. Return what to delete."""
    if kind == inventory.DOWNLOAD:
        (home / "imported" / path.name).unlink(missing_ok=True)
    trash = []
    # A process that has just ended may have removed its own scratch directory.
    with suppress(FileNotFoundError):
        if kind == inventory.GENERATION:
            trash = _retire(path)
        else:
            trash = [_rename(path, inventory.TRASH + secrets.token_hex(8))]
    if kind == inventory.ENTRY:
        (home / DAMAGED / Entry.at(path).key).unlink(missing_ok=True)
    return trash


def _retire(folder: Path) -> list[Path]:
    """Take a generation out of its profile. The folder with the highest number stays, to reserve it."""
    profile, number = folder.parent, int(folder.name)
    if generations.current_in(profile) == number:
        (profile / generations.CURRENT).unlink()
    if number < generations.last_number(profile):
        return [_rename(folder, inventory.TRASH + secrets.token_hex(8))]
    earlier = generations.tombstones(profile)
    return [*children(_rename(folder, f"{number}{generations.TOMBSTONE}")), *earlier]


def _rename(path: Path, name: str) -> Path:
    """Rename a file or folder. Where even a new name finds no room, free the content's blocks first."""
    try:
        return path.rename(path.with_name(name))
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
    if not path.is_symlink():
        for child in sorted(children(path), key=lambda child: _ORDER.get(child.name, 0)):
            remove_tree(child)
    if not name.startswith(inventory.TRASH):
        return path.rename(path.with_name(name))
    remove_tree(path)
    return path.with_name(name)


def empty_trash(trash: Iterable[Path]) -> None:
    """Delete what `move_to_trash` returned. An error is raised only after all the rest has been deleted."""
    errors = []
    for path in trash:
        for tries_left in reversed(range(_TRIES)):
            try:
                remove_tree(path)
                break
            except OSError as error:
                # Stamps and bytecode are written under no lease, so a write may end after the rename.
                if not tries_left or error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                    errors.append(error)
                    break
    if errors:
        raise errors[0]
