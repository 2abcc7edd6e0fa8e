"""Lay out the store, and publish results in it atomically.

format                  the layout's version
downloads/SHA256        verified files; partial/ holds those still arriving
entries/KEY-NAME/       results; .KEY-PROCESS is one being made
imported/SHA256         marks a download that cannot be fetched again
damaged/KEY             marks an entry that must be made again
set-aside/              what a repair took out
snapshots/HASH          the locks that generations were made from
logs/KEY-NAME.log       the last attempt at each build
profiles/UID/           one user's generations, per recipe
builds/, cache/, locks/ disposable while nothing runs

Other programs write in builds/, partial/ and each cache, with their user's umask. So these are the owner's,
and every other user has their own, with -UID after the name.
"""

import json
import os
import secrets
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path

from tfrecipe.digest import Sha256
from tfrecipe.errors import InputError, MachineError, StoppedError
from tfrecipe.files import remove_tree, sync_path, write_atomically
from tfrecipe.lockfile.keys import Key
from tfrecipe.reporter import Reporter
from tfrecipe.store.entry import DAMAGED, MANIFEST, OUT, OUTLINE, RECORD, USES, Entry, StagingDir, outline_of
from tfrecipe.store.fsync import sync_paths
from tfrecipe.store.inventory import TRASH, children
from tfrecipe.store.lease import LEASE_SECONDS, Holder, holder_of, host_name
from tfrecipe.store.lock import StoreLock
from tfrecipe.store.manifest import LINK, Manifest, seal
from tfrecipe.store.module_times import date_modules
from tfrecipe.store.permissions import READABLE, make_folder, user_id
from tfrecipe.store.roots import LiveRoots
from tfrecipe.store.spares import SpareFiles

__all__ = ["Entry", "StagingDir", "Store"]

FORMAT = 1
_COMMON = (
    *("cache", DAMAGED, "downloads", "entries", "imported"),
    *("locks", "logs", "profiles", "set-aside", "snapshots"),
)
_PERSONAL = ("builds", "partial")
# What a folder may hold before it becomes a store, besides hidden files and empty folders.
_HARMLESS = ("lost+found", "tfrecipe.toml")
_SILENT_SECONDS = 0.3

# What has been looked up for the entry that this thread is making.
_uses: ContextVar[set[str]] = ContextVar("uses")


class Store:
    """A store is a folder of downloads and results that several processes, users and hosts can share."""

    def __init__(self, home: Path, reporter: Reporter) -> None:
        self.home = home
        self.reporter = reporter
        # Set when the run is being cancelled. Code that waits or works for long checks it.
        self.interrupted = threading.Event()
        self.roots = LiveRoots(home, lambda holder, seconds: self._on_wait("gc", holder, seconds))
        # The keys and hashes of all that was looked up. `gc` spares those while this store is open.
        self.used: set[str] = set()
        self._announced: set[tuple[str, str]] = set()
        if not (home / "format").is_file():
            self._refuse_foreign_folder()
        elif (found := (home / "format").read_text(errors="replace").strip()) != str(FORMAT):
            message = f"the store {home} has format {found}, and this tfrecipe reads up to {FORMAT}"
            raise InputError("newer-format", message, "Upgrade tfrecipe. The store was not changed.")

    def _refuse_foreign_folder(self) -> None:
        """Raise if the home, which is no store yet, holds files of someone's own."""
        for path in children(self.home):
            if path.name.startswith(".") or path.name in _HARMLESS:
                continue
            with suppress(PermissionError):
                if path.is_dir() and not children(path):
                    continue
            # A concurrent run that is creating the store writes `format` before anything else.
            if not (self.home / "format").is_file():
                message = f"{self.home} is no store, and holds '{path.name}', which is not tfrecipe's"
                raise InputError(
                    "not-a-store", message, f"Use a folder of its own: TFRECIPE_HOME={self.home / 'tfrecipe'}"
                )

    @cached_property
    def _top(self) -> os.stat_result:
        """Create the store if need be, and return the status of its top folder."""
        if not (self.home / "format").is_file():
            write_atomically(self.home / "format", f"{FORMAT}\n".encode(), READABLE)
        top = self.home.stat()
        for name in _COMMON:
            make_folder(self.home / name, top, common=True)
        SpareFiles(self.home).stock()
        return top

    @property
    def writable(self) -> bool:
        """Return whether this user can write in the store.

        A store that does not exist yet counts as writable.
        """
        return not self.home.exists() or os.access(self.home, os.W_OK)

    def place(self, *parts: str) -> Path:
        """Return the path that `folder` would return, without creating anything."""
        return self.home.joinpath(*self._per_user_parts(parts))

    def _per_user_parts(self, parts: tuple[str, ...]) -> tuple[str, ...]:
        """Add -UID to the name of a per-user folder, unless this user owns the store."""
        at = 1 if parts[0] == "cache" else 0
        if at < len(parts) and (at or parts[0] in _PERSONAL):
            with suppress(FileNotFoundError):
                if self.home.stat().st_uid != user_id():
                    return (*parts[:at], f"{parts[at]}-{user_id()}", *parts[at + 1 :])
        return parts

    def folder(self, *parts: str) -> Path:
        """Create a folder in the store, and return its path. The first call also creates the store."""
        top, folder, own = self._top, self.home, self._per_user_parts(parts)
        self.roots.add("/".join(own[:2]))
        for depth, part in enumerate(own):
            make_folder(folder := folder / part, top, common=not depth and parts[0] not in _PERSONAL)
        return folder

    @contextmanager
    def cache_with_flock(self, name: str) -> Iterator[Path]:
        """Yield a cache folder that supports `flock`, for a library that insists on it.

        If the store's file system lacks `flock`, the folder is temporary.
        """
        folder = self.folder("cache", name)
        if sys.platform == "win32" or self.roots.lease.has_flock:
            yield folder
        else:
            with tempfile.TemporaryDirectory(prefix="tfrecipe-") as temporary:
                yield Path(temporary)

    def write(self, path: Path, data: bytes, mode: int = READABLE) -> None:
        """Write a small file atomically, so that all the store's users can read it."""
        self.folder(*path.parent.relative_to(self.home).parts)
        write_atomically(path, data, mode)

    def mark(self, folder: str, name: str) -> None:
        """Create an empty marker file durably. An existing file may be another user's, and is left alone."""
        path = self.folder(folder) / name
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            sync_path(path.parent)

    def _use(self, token: str) -> str:
        self.roots.add(token)
        self.used.add(token)
        _uses.get(self.used).add(token)
        return token

    @contextmanager
    def watching(self) -> Iterator[set[str]]:
        """Yield a set that collects the keys and hashes that this thread looks up in the block."""
        outer = _uses.set(uses := set[str]())
        try:
            yield uses
        finally:
            _uses.reset(outer)

    def download(self, sha256: Sha256) -> Path:
        """Return the path for a download, present or not, and protect it from `gc`."""
        return self.home / "downloads" / self._use(sha256)

    def snapshot(self, lock_hash: str) -> Path:
        """Return the path for the store's copy of a lock, present or not, and protect it from `gc`."""
        return self.home / "snapshots" / self._use(lock_hash)

    def keep_download(self, verified: Path, sha256: Sha256) -> Path:
        """Move a file whose hash has been checked into downloads/, and return its new path."""
        sync_path(verified)
        kept = self.folder("downloads") / self._use(sha256)
        # Readable before it is published, but read-only after, or a killed run's file could not be resumed.
        verified.chmod(READABLE)
        verified.replace(kept)
        with suppress(PermissionError):  # another user's copy has replaced it already
            kept.chmod(0o444)
        sync_path(kept.parent)
        return kept

    def entry(self, key: Key, name: str) -> Entry:
        """Return the entry for a key, present or not, and protect it from `gc`."""
        return Entry(key, self.home / "entries" / f"{self._use(key)}-{name}")

    def log(self, entry: Entry) -> Path:
        """Return the path of the log of an entry's last build."""
        return self.home / "logs" / f"{entry.folder.name}.log"

    def make(self, entry: Entry, fill: Callable[[StagingDir], None], record: Mapping[str, object]) -> bool:
        """Publish what `fill` writes, unless the entry exists. Return whether this call made the entry."""
        if entry.exists():
            return False
        with self._holding(entry.key, entry.name) as dead:
            entries = self.folder("entries")
            for holder in dead:
                self.discard(entries / f".{entry.key}-{holder.id}")
            # The name has this process's id, so that a process wrongly presumed dead cannot write into its
            # successor's directory.
            staging = entries / f".{entry.key}-{self.roots.lease.holder.id}"
            try:
                # Create this before checking again, because changing a folder drops NFS's cache of it.
                staging.mkdir()
                if entry.exists():
                    return False
                (staged := StagingDir(staging / OUT)).path.mkdir()
                with self.watching() as uses:
                    fill(staged)
                manifest = _finish(staged, record, uses)
                self._publish(staging, entry)
                entry.remember(manifest)
            finally:
                remove_tree(staging)
        return True

    def _publish(self, staging: Path, entry: Entry) -> None:
        self._require_lease()
        # A damaged entry has stayed until now, in case it could not be made again.
        self.discard(entry.folder)
        staging.rename(entry.folder)
        sync_path(staging.parent)
        (self.home / DAMAGED / entry.key).unlink(missing_ok=True)

    def discard(self, path: Path) -> None:
        """Remove a folder atomically, by renaming it first.

        What this user cannot delete stays for its owner's `gc`.
        """
        if os.path.lexists(path):
            self.roots.add(name := TRASH + secrets.token_hex(8))
            with suppress(FileNotFoundError):
                trash = path.rename(path.with_name(name))
                with suppress(PermissionError):
                    remove_tree(trash)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a temporary folder inside the store, and remove it after the block."""
        self.roots.add(name := secrets.token_hex(8))
        folder = self.folder("partial", name)
        try:
            yield folder
        finally:
            remove_tree(folder)

    @contextmanager
    def locked(self, name: str, description: str) -> Iterator[None]:
        """Hold a named lock against other threads and processes, on any host.

        A dead process's lock is void. `description` names the work in the note that a waiting run
        prints.
        """
        with self._holding(name, description):
            yield

    @contextmanager
    def _holding(self, name: str, description: str) -> Iterator[list[Holder]]:
        _ = self._top
        self.roots.add(name)
        self._require_lease()
        lock = StoreLock(self.roots.lease)
        with lock.held(name, lambda holder, seconds: self._on_wait(description, holder, seconds)) as dead:
            yield dead

    def _require_lease(self) -> None:
        if not os.access(self.roots.lease.file, os.F_OK):
            message = (
                "this run has lost its locks on the store. Either it was paused for more than "
                f"{LEASE_SECONDS} s and another host took them, or the store's locks/ folder was cleared"
            )
            raise MachineError("locks-lost", message, "Run the command again.")

    def _on_wait(self, description: str, file: str, seconds: float) -> None:
        if self.interrupted.is_set():
            raise StoppedError
        if seconds >= _SILENT_SECONDS and (description, file) not in self._announced:
            self._announced.add((description, file))
            holder = holder_of(os.path.basename(file))
            where = f" on {holder.host}" if holder and holder.host != host_name() else ""
            who = f" (process {holder.pid}{where})" if holder else ""
            self.reporter.note(f"waiting for other work on {description}{who}")


def _finish(staged: StagingDir, record: Mapping[str, object], uses: set[str]) -> Manifest:
    """Seal a staged result, write its metadata, flush both to the disk, and return its manifest."""
    staging, manifest = staged.path.parent, seal(staged.path, staged.known)
    date_modules(staged.path, manifest)
    metadata = {
        MANIFEST: json.dumps(manifest, check_circular=False).encode(),
        RECORD: json.dumps(record, indent=1).encode(),
        USES: json.dumps(sorted(uses)).encode(),
        OUTLINE: outline_of(manifest),
    }
    for name, data in metadata.items():
        with open(path := f"{staging}/{name}", "xb") as file:
            file.write(data)
        os.chmod(path, READABLE)
    staging.chmod(0o755)
    root = f"{staged.path}/"
    files = [root + name for name, item in manifest.items() if item.kind != LINK]
    # The outline is not flushed: if a power cut truncates it, it merely checks fewer files.
    described = [f"{staging}/{name}" for name in (MANIFEST, RECORD, USES)]
    sync_paths(staging, [*files, *described, staged.path, staging])
    return manifest
