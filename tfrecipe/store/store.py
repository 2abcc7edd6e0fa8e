"""The store's layout, and how a result is published.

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
from tfrecipe.store.inventory import TRASH
from tfrecipe.store.lease import LEASE_SECONDS, Holder, holder_of, host_name
from tfrecipe.store.lock import StoreLock
from tfrecipe.store.manifest import LINK, seal
from tfrecipe.store.permissions import READABLE, make_folder, user_id
from tfrecipe.store.roots import LiveRoots

__all__ = ["Entry", "StagingDir", "Store"]

FORMAT = 1
_COMMON = (
    *("cache", DAMAGED, "downloads", "entries", "imported"),
    *("locks", "logs", "profiles", "set-aside", "snapshots"),
)
_PERSONAL = ("builds", "partial")
_SILENT_SECONDS = 0.3

# What has been looked up for the entry that this thread is making.
_uses: ContextVar[set[str]] = ContextVar("uses")


class Store:
    def __init__(self, home: Path, reporter: Reporter) -> None:
        self.home = home
        self.reporter = reporter
        # Set when the run is being given up; whoever waits or works for long looks at it.
        self.interrupted = threading.Event()
        self.roots = LiveRoots(home, lambda holder, seconds: self._waiting("gc", holder, seconds))
        # The keys and hashes of all that was looked up. `gc` spares those while this store is open.
        self.used: set[str] = set()
        self._told: set[tuple[str, str]] = set()
        if not (home / "format").is_file():
            self._refuse_foreign_folder()
        elif (found := (home / "format").read_text(errors="replace").strip()) != str(FORMAT):
            message = f"the store {home} has format {found}, and this tfrecipe reads up to {FORMAT}"
            raise InputError("newer-format", message, "Upgrade tfrecipe. The store was not changed.")

    def _refuse_foreign_folder(self) -> None:
        """`gc` takes all in these folders for the store's own."""
        for name in (*_COMMON, *_PERSONAL):
            # A run that began beside this one has written `format` before anything else.
            if any((self.home / name).glob("*")) and not (self.home / "format").exists():
                message = f"{self.home} is no store, and has a folder '{name}' that a store would claim"
                raise InputError(
                    "not-a-store", message, f"Use a folder of its own: TFRECIPE_HOME={self.home / 'tfrecipe'}"
                )

    @cached_property
    def _top(self) -> os.stat_result:
        """Makes the store, on the first write."""
        if not (self.home / "format").is_file():
            write_atomically(self.home / "format", f"{FORMAT}\n".encode(), READABLE)
        top = self.home.stat()
        for name in _COMMON:
            make_folder(self.home / name, top, common=True)
        return top

    @property
    def writable(self) -> bool:
        return not self.home.exists() or os.access(self.home, os.W_OK)

    def place(self, *parts: str) -> Path:
        """Where `folder` would be, for looking into it."""
        return self.home.joinpath(*self._own(parts))

    def _own(self, parts: tuple[str, ...]) -> tuple[str, ...]:
        at = 1 if parts[0] == "cache" else 0
        if at < len(parts) and (at or parts[0] in _PERSONAL):
            with suppress(FileNotFoundError):
                if self.home.stat().st_uid != user_id():
                    return (*parts[:at], f"{parts[at]}-{user_id()}", *parts[at + 1 :])
        return parts

    def folder(self, *parts: str) -> Path:
        """A folder to write in. The store itself appears with the first of them."""
        top, folder, own = self._top, self.home, self._own(parts)
        self.roots.add("/".join(own[:2]))
        for depth, part in enumerate(own):
            make_folder(folder := folder / part, top, common=not depth and parts[0] not in _PERSONAL)
        return folder

    @contextmanager
    def cache_with_flock(self, name: str) -> Iterator[Path]:
        """For a library that insists on `flock`. Where the store has none, the cache does not last."""
        folder = self.folder("cache", name)
        if sys.platform == "win32" or self.roots.presence.has_flock:
            yield folder
        else:
            with tempfile.TemporaryDirectory(prefix="tfrecipe-") as passing:
                yield Path(passing)

    def write(self, path: Path, data: bytes, mode: int = READABLE) -> None:
        """Write a small file of the store's, which all its users can read."""
        self.folder(*path.parent.relative_to(self.home).parts)
        write_atomically(path, data, mode)

    def mark(self, folder: str, name: str) -> None:
        """Make an empty file that lasts. One that is there may be another user's, and is left alone."""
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
        """Collects the keys and hashes that this thread looks up."""
        outer = _uses.set(uses := set[str]())
        try:
            yield uses
        finally:
            _uses.reset(outer)

    def download(self, sha256: Sha256) -> Path:
        return self.home / "downloads" / self._use(sha256)

    def snapshot(self, lock_hash: str) -> Path:
        return self.home / "snapshots" / self._use(lock_hash)

    def keep_download(self, verified: Path, sha256: Sha256) -> Path:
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
        return Entry(key, self.home / "entries" / f"{self._use(key)}-{name}")

    def log(self, entry: Entry) -> Path:
        return self.home / "logs" / f"{entry.folder.name}.log"

    def make(self, entry: Entry, fill: Callable[[StagingDir], None], record: Mapping[str, object]) -> bool:
        """Publish what `fill` writes, unless the entry is there. Returns whether this call made it."""
        if entry.exists():
            return False
        with self._holding(entry.key, entry.name) as dead:
            entries = self.folder("entries")
            for holder in dead:
                self.discard(entries / f".{entry.key}-{holder.id}")
            # Named for this process: one that was wrongly taken for dead cannot write into its successor's.
            staging = entries / f".{entry.key}-{self.roots.presence.holder.id}"
            try:
                # Before the second look, since changing a folder ends what NFS has cached of it.
                staging.mkdir()
                if entry.exists():
                    return False
                (draft := StagingDir(staging / OUT)).path.mkdir()
                with self.watching() as uses:
                    fill(draft)
                _finish(draft, record, uses)
                self._publish(staging, entry)
            finally:
                remove_tree(staging)
        return True

    def _publish(self, staging: Path, entry: Entry) -> None:
        self._refuse_if_given_up()
        # A damaged entry has stayed until now, in case it could not be made again.
        self.discard(entry.folder)
        staging.rename(entry.folder)
        sync_path(staging.parent)
        (self.home / DAMAGED / entry.key).unlink(missing_ok=True)

    def discard(self, path: Path) -> None:
        """Take a folder away at once. Of another user's, a remnant stays for their `gc`."""
        if os.path.lexists(path):
            self.roots.add(name := TRASH + secrets.token_hex(8))
            with suppress(FileNotFoundError):
                trash = path.rename(path.with_name(name))
                with suppress(PermissionError):
                    remove_tree(trash)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        self.roots.add(name := secrets.token_hex(8))
        folder = self.folder("partial", name)
        try:
            yield folder
        finally:
            remove_tree(folder)

    @contextmanager
    def locked(self, name: str, subject: str) -> Iterator[None]:
        """Exclude other threads and processes, also those of other hosts. A dead one's lock is void."""
        with self._holding(name, subject):
            yield

    @contextmanager
    def _holding(self, name: str, subject: str) -> Iterator[list[Holder]]:
        _ = self._top
        self.roots.add(name)
        self._refuse_if_given_up()
        tickets = StoreLock(self.roots.presence)
        with tickets.held(name, lambda holder, seconds: self._waiting(subject, holder, seconds)) as dead:
            yield dead

    def _refuse_if_given_up(self) -> None:
        if not os.access(self.roots.presence.file, os.F_OK):
            message = (
                "this run has lost its locks on the store: it stood still for over "
                f"{LEASE_SECONDS} s and another host took it for dead, or locks/ was emptied"
            )
            raise MachineError("locks-lost", message, "Run the command again.")

    def _waiting(self, subject: str, file: str, seconds: float) -> None:
        if self.interrupted.is_set():
            raise StoppedError
        if seconds >= _SILENT_SECONDS and (subject, file) not in self._told:
            self._told.add((subject, file))
            holder = holder_of(os.path.basename(file))
            where = f" on {holder.host}" if holder and holder.host != host_name() else ""
            who = f" (process {holder.pid}{where})" if holder else ""
            self.reporter.note(f"waiting for other work on {subject}{who}")


def _finish(draft: StagingDir, record: Mapping[str, object], uses: set[str]) -> None:
    """Seal a draft, describe it, and get all of that onto the disk."""
    staging, manifest = draft.path.parent, seal(draft.path, draft.known)
    notes = {
        MANIFEST: json.dumps(manifest).encode(),
        RECORD: json.dumps(record, indent=1).encode(),
        USES: json.dumps(sorted(uses)).encode(),
        OUTLINE: outline_of(manifest),
    }
    for name, data in notes.items():
        with open(path := f"{staging}/{name}", "xb") as file:
            file.write(data)
        os.chmod(path, READABLE)
    staging.chmod(0o755)
    files = [f"{draft.path}/{name}" for name, item in manifest.items() if item.kind != LINK]
    # An outline that a power cut has cut short only checks less.
    described = [f"{staging}/{name}" for name in (MANIFEST, RECORD, USES)]
    sync_paths(staging, [*files, *described, draft.path, staging])
