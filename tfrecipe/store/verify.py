"""Compare the store's contents with its manifests and hashes."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

import attrs

from tfrecipe.digest import hash_file
from tfrecipe.files import walk
from tfrecipe.store.entry import MANIFEST, RECORD, Entry
from tfrecipe.store.inventory import DOWNLOAD, ENTRY
from tfrecipe.store.manifest import FILE, FOLDER, LINK, PROGRAM, Item

CHANGED, MISSING, ADDED = "changed", "missing", "added"
_OTHER = Item("other")


@attrs.frozen(order=True)
class Damage:
    """Describes one changed, missing or added file.

    `path` is the file, and `within` is the entry, generation, download or snapshot that contains it.
    """

    within: Path
    path: Path
    kind: str
    fault: str


class Verifier:
    """Checks files against their hashes, and reads a hard-linked file only once."""

    def __init__(self) -> None:
        self._hashes: dict[tuple[int, int, int, int], str] = {}

    def item_at(self, path: Path | str) -> Item | None:
        """Describe what is at a path now, or return None if nothing is. An unreadable file has no content."""
        try:
            found = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except PermissionError:
            return _OTHER
        if stat.S_ISLNK(found.st_mode):
            return Item(LINK, os.readlink(path))
        if not stat.S_ISREG(found.st_mode):
            return Item(FOLDER) if stat.S_ISDIR(found.st_mode) and _is_listable(found) else _OTHER
        # Include the ctime, because a repair frees inodes for other files to reuse.
        identity = (found.st_dev, found.st_ino, found.st_size, found.st_ctime_ns)
        if identity not in self._hashes:
            try:
                self._hashes[identity] = hash_file(Path(path)) if found.st_mode & stat.S_IRUSR else ""
            except OSError:
                self._hashes[identity] = ""
        return Item(PROGRAM if found.st_mode & stat.S_IXUSR else FILE, self._hashes[identity])

    def matches(self, path: Path | str, item: Item) -> bool:
        """Return whether a path has the kind and content that a manifest item gives."""
        return (found := self.item_at(path)) is not None and found[:2] == item[:2]

    def of_entry(self, entry: Entry) -> list[Damage]:
        """List the ways in which an entry differs from its manifest."""

        def damage(path: Path, fault: str) -> Damage:
            return Damage(entry.folder, path, ENTRY, fault)

        if unread := list(_unreadable_metadata(entry)):
            return [damage(path, CHANGED if os.path.lexists(path) else MISSING) for path in unread]
        if not self.matches(entry.path, Item(FOLDER)):
            return [damage(entry.path, CHANGED if os.path.lexists(entry.path) else MISSING)]
        faults: dict[str, str] = {}
        unseen = dict(entry.manifest)

        def is_faulty(name: str) -> bool:
            if (item := unseen.pop(name, None)) is None:
                faults[name] = ADDED
            elif not self.matches(f"{entry.path}/{name}", item):
                faults[name] = CHANGED
            return name in faults

        # Do not descend into a faulty path: its contents were added with it, or count as missing.
        for _ in walk(entry.path, skip=is_faulty):
            pass
        faults |= dict.fromkeys(unseen, MISSING)
        return [damage(entry.path / name, fault) for name, fault in sorted(faults.items())]

    def of_download(self, path: Path) -> list[Damage]:
        """List the damage to a download, whose name must be its sha256. The list is empty if it is intact."""
        if not re.fullmatch(r"[0-9a-f]{64}", path.name):
            return [Damage(path, path, DOWNLOAD, ADDED)]
        found = self.item_at(path)
        if found and found.kind in (FILE, PROGRAM) and found.content == path.name:
            return []
        return [Damage(path, path, DOWNLOAD, CHANGED if found else MISSING)]


def _is_listable(folder: os.stat_result) -> bool:
    return folder.st_mode & 0o500 == 0o500


def _unreadable_metadata(entry: Entry) -> Iterator[Path]:
    for name, read in ((MANIFEST, lambda: entry.manifest), (RECORD, lambda: entry.record)):
        try:
            if (entry.folder / name).is_file():
                read()
                continue
        except (OSError, ValueError, TypeError, AttributeError):
            pass
        yield entry.folder / name


def is_described(entry: Entry) -> bool:
    """Return whether an entry's manifest and record can both be read."""
    return not any(_unreadable_metadata(entry))
