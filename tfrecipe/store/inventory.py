"""All that a store holds and `gc` could remove, and the disk that it takes."""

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
    """`token` is the name under which processes, generations and entries hold on to it."""

    kind: str
    path: Path
    token: str


def children(folder: Path) -> list[Path]:
    """Unlike a glob, this does not take a folder that it may not read for an empty one."""
    try:
        return sorted(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def things_in(home: Path, builds: Iterable[Path]) -> Iterator[StoreItem]:
    """All but the generations. What lies in other folders is not ours."""

    def thing(kind: str, path: Path, token: str) -> StoreItem:
        return (
            StoreItem(LEFTOVER, path, path.name)
            if path.name.startswith(TRASH)
            else StoreItem(kind, path, token)
        )

    def of_each_user(name: str) -> list[Path]:
        return [folder for folder in children(home) if re.fullmatch(rf"{name}(-\d+)?", folder.name)]

    for path in children(home / "entries"):
        # A draft is held by its process, and not by those who want its result.
        draft = path.name[0] == "."
        yield thing(LEFTOVER if draft else ENTRY, path, path.name.lstrip(".").split("-")[-1 if draft else 0])
    named = [(home / "downloads", DOWNLOAD), (home / "snapshots", LEFTOVER), (home / SET_ASIDE, SET_ASIDE)]
    for folder, kind in (*named, *((folder, LEFTOVER) for folder in of_each_user("partial"))):
        # A file that is being written has no name yet by which its writer could hold it.
        yield from (thing(kind, path, path.name) for path in children(folder) if path.suffix != ".tmp")
    yield from (thing(LOG, path, path.name.split("-")[0]) for path in children(home / "logs"))
    yield from (thing(CACHE, path, f"cache/{path.name}") for path in children(home / "cache"))
    for parent in sorted({*of_each_user("builds"), *builds}):
        # Another user's builds may be closed to us, and are theirs to collect.
        with suppress(PermissionError):
            for path in [*children(parent), *children(parent / "state")]:
                # The lock that its build takes.
                lock = f"build-{path.name.removesuffix('.rebuilt').removesuffix('.refused')}"
                if path != parent / "state":
                    yield thing(BUILD, path, lock)


class Usage:
    """Disk usage, with a file counted once however many names it has."""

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
            # A running build removes files under our feet, and another user's may be closed to us.
            with suppress(OSError):
                found = os.lstat(path := pending.pop())
                inodes.add(inode := (found.st_dev, found.st_ino))
                self._sizes[inode] = found.st_blocks * 512
                # Files' modification times are set to suit builds, and linking changes their other time.
                if stat.S_ISDIR(found.st_mode) or path == str(root):
                    changed = max(changed, min(found.st_mtime, found.st_ctime))
                if stat.S_ISDIR(found.st_mode):
                    pending += [f"{path}/{name}" for name in os.listdir(path)]
        self._inodes[root], self.changed[root] = inodes, changed
        self._holders.update(inodes)

    @property
    def total(self) -> int:
        return sum(self._sizes[inode] for inode, holders in self._holders.items() if holders)

    def size(self, paths: Iterable[Path], without: Iterable[Path] = ()) -> int:
        return sum(self._sizes[inode] for inode in self._inodes_of(paths) - self._inodes_of(without))

    def _inodes_of(self, paths: Iterable[Path]) -> set[_Inode]:
        return {inode for path in set(paths) for inode in self._inodes.get(path, ())}

    def release(self, path: Path) -> int:
        """Count a path as removed, and return how much that frees."""
        inodes = self._inodes.pop(path, set())
        self._holders.subtract(inodes)
        return sum(self._sizes[inode] for inode in inodes if not self._holders[inode])
