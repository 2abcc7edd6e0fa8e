"""Repair entries and downloads in place, from intact copies elsewhere in the store.

A damaged file is never written to, since other entries may share it: its name is given to a good file. What
is taken out is set aside, since it may be somebody's work, or all that is left of an irreplaceable file.
"""

import os
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from tfrecipe.digest import Sha256
from tfrecipe.files import EPOCH, replace_atomically, share_file, sync_path, walk
from tfrecipe.store.entry import Entry
from tfrecipe.store.inventory import SET_ASIDE, children
from tfrecipe.store.manifest import FILE, FOLDER, LINK, PROGRAM, Item
from tfrecipe.store.store import Store
from tfrecipe.store.verify import ADDED, CHANGED, Damage, Verifier, is_described


class Repairer:
    """Repairs damaged files, and moves what it replaces into one new folder in set-aside/."""

    def __init__(self, store: Store, verifier: Verifier, entries: Sequence[Entry]) -> None:
        self.store, self._verifier, self._entries = store, verifier, entries
        self._aside = (SET_ASIDE, f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")

    @property
    def aside(self) -> Path | None:
        """Return the folder of files that this repair set aside, or None if there are none."""
        return folder if children(folder := self.store.place(*self._aside)) else None

    def set_aside(self, path: Path, keep: bool = False) -> Path:
        """Move a path into the set-aside folder, under its path in the store, and return its new place.

        With `keep`, a file also stays where it is.
        """
        *parents, name = path.relative_to(self.store.home).parts
        place = self.store.folder(*self._aside, *parents) / name
        if os.path.lexists(place):
            place = place.with_name(f"{name[:200]}.{secrets.token_hex(4)}")
        if keep:
            with suppress(PermissionError):  # unreadable, and not ours to link
                share_file(path, place)
            return place
        if path.is_dir() and not path.is_symlink():
            path.chmod(0o755)  # moving a folder writes in it
        return Path(shutil.move(path, place))

    @cached_property
    def _places(self) -> dict[str, list[str]]:
        """Map each sha256 to the files that should have it, according to the manifests."""
        places = defaultdict(list)
        for entry in filter(is_described, self._entries):
            for name, item in entry.manifest.items():
                if item.kind in (FILE, PROGRAM):
                    places[item.content].append(f"{entry.path}/{name}")
        return places

    def _find_intact_copy(self, sha256: str) -> Path | None:
        for place in (*self._places.get(sha256, ()), self.store.download(Sha256(sha256))):
            found = self._verifier.item_at(place)
            if found and found.kind in (FILE, PROGRAM) and found.content == sha256:
                return Path(place)
        return None

    def repair_download(self, damage: Damage) -> None:
        """Set a damaged download aside, and restore it from an intact copy.

        Without a copy it stays absent, so that it is fetched or imported again and never unpacked.
        """
        sha256 = Sha256(damage.path.name)
        with self.store.locked(sha256, sha256):
            if os.path.lexists(damage.path) and self._verifier.of_download(damage.path):
                self.set_aside(damage.path)
            if damage.fault != ADDED and (copy := self._find_intact_copy(sha256)) and copy != damage.path:
                with self.store.scratch() as scratch:
                    self.store.keep_download(Path(shutil.copyfile(copy, scratch / "file")), sha256)

    def drop_replaced_downloads(self) -> None:
        """Delete the set-aside copies of downloads that are intact again, as nothing needs them."""
        folder = self.store.place(*self._aside, "downloads")
        for path in children(folder):
            if path.is_file() and not self._verifier.of_download(self.store.home / "downloads" / path.name):
                path.unlink()
        with suppress(OSError):
            folder.rmdir()
            folder.parent.rmdir()

    def repair_entry(self, entry: Entry) -> bool:
        """Restore an entry's damaged files where possible, and return whether the entry is now intact."""
        if not is_described(entry):
            return False
        # Only its owner can write in an entry. Anyone else has to make it again.
        with suppress(PermissionError), self.store.locked(entry.key, entry.name):
            if not self._verifier.matches(entry.path, Item(FOLDER)):
                self._restore_folder(entry.path)
            # A folder comes before its contents.
            for damage in self._verifier.of_entry(entry):
                with _writable(damage.path.parent):
                    self._repair_path(damage, entry.manifest.get(str(damage.path.relative_to(entry.path))))
        return not self._verifier.of_entry(entry)

    def _repair_path(self, damage: Damage, item: Item | None) -> None:
        path = damage.path
        if item is None:
            self.set_aside(path)
        elif item.kind == FOLDER:
            self._restore_folder(path)
        elif item.kind == LINK:
            if os.path.lexists(path):
                self.set_aside(path)
            path.symlink_to(item.content)
        elif not self._verifier.matches(path, item):
            copy, plain = self._find_intact_copy(item.content), path.is_file() and not path.is_symlink()
            if damage.fault == CHANGED and copy != path and (copy or not plain):
                self.set_aside(path, keep=plain)
            if copy:
                replace_atomically(path, lambda new: self._restore_file(copy, new, item))

    def _restore_folder(self, path: Path) -> None:
        if path.is_symlink() or not path.is_dir():
            if os.path.lexists(path):
                self.set_aside(path)
            path.mkdir()
        path.chmod(0o555)

    def _restore_file(self, copy: Path, new: Path, item: Item) -> None:
        mode, found = 0o555 if item.kind == PROGRAM else 0o444, copy.stat()
        is_download = copy.parent == self.store.home / "downloads"
        if found.st_mode & 0o7777 == mode and not is_download:
            share_file(copy, new)
        else:
            shutil.copyfile(copy, new)
            new.chmod(mode)
            os.utime(new, (EPOCH, EPOCH) if is_download else (found.st_atime, found.st_mtime))
        sync_path(new)

    def keep_changes(self, damages: Sequence[Damage]) -> None:
        """Set aside a copy of each changed or added file, before its entry is made again."""
        for damage in damages:
            if damage.fault in (CHANGED, ADDED) and damage.path.is_file() and not damage.path.is_symlink():
                self.set_aside(damage.path, keep=True)

    def purge_caches(self, damages: Collection[Damage]) -> None:
        """Discard cached conda packages that share a damaged file, since they would pass the damage on."""
        inodes = set()
        for damage in damages:
            with suppress(OSError):
                inodes.add(damage.path.lstat().st_ino)
        for cache in (self.store.home / "cache").glob("conda-packages*") if inodes else ():
            with suppress(PermissionError):
                for package in filter(Path.is_dir, children(cache)):
                    if any(found.inode() in inodes for _, found in walk(package)):
                        self.store.discard(package)


@contextmanager
def _writable(folder: Path) -> Iterator[None]:
    """Make a sealed folder writable for the block, then restore its mode and times."""
    before = folder.stat()
    folder.chmod(0o755)
    try:
        yield
    finally:
        folder.chmod(0o555)
        os.utime(folder, ns=(before.st_atime_ns, before.st_mtime_ns))
