"""List everything in a store that `gc` could remove, and measure its disk usage."""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import attrs

ENTRY, DOWNLOAD, GENERATION, LOG = "entry", "download", "generation", "log"
BUILD, CACHE, LEFTOVER, SET_ASIDE = "build", "cache", "leftover", "set-aside"
TRASH = ".trash-"

_Inode = tuple[int, int]


@attrs.frozen
class StoreItem:
    """A store item is a file or folder that `gc` could remove.

    `token` is the name by which processes, generations and entries keep it from being collected.
    """

    kind: str
    path: Path
    token: str


def children(folder: Path) -> list[Path]:
    """List a folder's contents, sorted, or nothing if the folder is missing.

    Unlike a glob, this raises for an unreadable folder.
    """
    try:
        return sorted(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def list_store_items(home: Path, builds: Iterable[Path]) -> Iterator[StoreItem]:
    """Yield every item of the store except the generations.

    Folders that the store does not own are ignored.
    """

    def item(kind: str, path: Path, token: str) -> StoreItem:
        return (
            StoreItem(LEFTOVER, path, path.name)
            if path.name.startswith(TRASH)
            else StoreItem(kind, path, token)
        )

    def of_each_user(name: str) -> list[Path]:
        return [folder for folder in children(home) if re.fullmatch(rf"{name}(-\d+)?", folder.name)]

    for path in children(home / "entries"):
        # A staging directory is protected by its process's id, not by the key of its result.
        is_staging = path.name[0] == "."
        yield item(
            LEFTOVER if is_staging else ENTRY, path, path.name.lstrip(".").split("-")[-1 if is_staging else 0]
        )
    named = [(home / "downloads", DOWNLOAD), (home / "snapshots", LEFTOVER), (home / SET_ASIDE, SET_ASIDE)]
    for folder, kind in (*named, *((folder, LEFTOVER) for folder in of_each_user("partial"))):
        # A file that is being written has no name yet by which its writer could hold it.
        yield from (item(kind, path, path.name) for path in children(folder) if path.suffix != ".tmp")
    yield from (item(LOG, path, path.name.split("-")[0]) for path in children(home / "logs"))
    yield from (item(CACHE, path, f"cache/{path.name}") for path in children(home / "cache"))
    for parent in sorted({*of_each_user("builds"), *builds}):
        # Another user's builds may be closed to us, and are theirs to collect.
        with suppress(PermissionError):
            for path in [*children(parent), *children(parent / "state")]:
                # The token is the name of the lock that the build takes.
                lock = f"build-{path.name.removesuffix('.rebuilt').removesuffix('.refused')}"
                if path != parent / "state":
                    yield item(BUILD, path, lock)


class Usage:
    """Measures the disk usage of a set of paths, counting a hard-linked file once."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._sizes: dict[_Inode, int] = {}
        self._inodes: dict[Path, set[_Inode]] = {}
        self._holders: Counter[_Inode] = Counter()
        # When anything below each path was last written.
        self.changed: dict[Path, float] = {}
        for path in paths:
            self._measure(path)

    def _measure(self, root: Path) -> None:
        inodes, changed, pending = set(), 0.0, [str(root)]
        while pending:
            # A running build may remove files meanwhile, and another user's may be unreadable.
            with suppress(OSError):
                found = os.lstat(path := pending.pop())
                inodes.add(inode := (found.st_dev, found.st_ino))
                self._sizes[inode] = found.st_blocks * 512
                # A file's mtime is set to suit builds and linking changes its ctime, so neither dates it.
                if stat.S_ISDIR(found.st_mode) or path == str(root):
                    changed = max(changed, min(found.st_mtime, found.st_ctime))
                if stat.S_ISDIR(found.st_mode):
                    pending += [f"{path}/{name}" for name in os.listdir(path)]
        self._inodes[root], self.changed[root] = inodes, changed
        self._holders.update(inodes)

    @property
    def total(self) -> int:
        """Return the bytes used by all the paths that have not been released."""
        return sum(self._sizes[inode] for inode, holders in self._holders.items() if holders)

    def size(self, paths: Iterable[Path], without: Iterable[Path] = ()) -> int:
        """Return the bytes used by `paths`, leaving out files that they share with `without`."""
        return sum(self._sizes[inode] for inode in self._inodes_of(paths) - self._inodes_of(without))

    def _inodes_of(self, paths: Iterable[Path]) -> set[_Inode]:
        return {inode for path in set(paths) for inode in self._inodes.get(path, ())}

    def release(self, path: Path) -> int:
        """Count a path as removed, and return how much that frees."""
        inodes = self._inodes.pop(path, set())
        self._holders.subtract(inodes)
        return sum(self._sizes[inode] for inode in inodes if not self._holders[inode])
