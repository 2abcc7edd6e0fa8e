"""Keep a recipe's numbered environments. `current` points at the generation in use, and moves atomically.

N/generation.json   what it is; written last
N/env               the environment
N/run               runs a command in it, with no need of tfrecipe
N/keeps.json        the keys and hashes that realizing it looked up
N/spare.json        a copy of those files, and what the store held for it, for `verify`
N/used              there once it has been current, and dated when it last was
N/exported          there once an export has named it by number
N.removed/          an empty folder in place of the highest generation, so that its number is not given again

The time of the folder N itself is that of the last command that used the generation.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs

from tfrecipe.digest import hash_value
from tfrecipe.environment.activation import Activation
from tfrecipe.environment.shells import portable_script
from tfrecipe.files import replace_atomically
from tfrecipe.lockfile.io import lock_text, read_lock
from tfrecipe.lockfile.model import Lock, Test
from tfrecipe.schema.converter import converter, unstructure
from tfrecipe.store.inventory import children
from tfrecipe.store.profile import Profile
from tfrecipe.store.store import Entry, Store

CURRENT, DESCRIPTION, KEEPS, USED, EXPORTED = "current", "generation.json", "keeps.json", "used", "exported"
LINK, LAUNCHER, BACKUP = "env", "run", "spare.json"
TOMBSTONE = ".removed"


@attrs.frozen(kw_only=True)
class Generation:
    """A generation records an environment, with its activation and its tests."""

    # A hash of the lock that it was made from.
    lock: str
    environment: Path
    activation: Activation
    tests: tuple[Test, ...] = ()


def lock_hash(lock: Lock) -> str:
    """Return the hash that names a lock's snapshot in the store."""
    return hash_value(unstructure(lock))


def keep_lock(lock: Lock, store: Store) -> None:
    """Save a snapshot of a lock, so that exports can describe a generation after the lock changes."""
    if not (snapshot := store.snapshot(lock_hash(lock))).exists():
        store.write(snapshot, lock_text(lock).encode())


def kept_lock(generation: Generation, store: Store) -> Lock | None:
    """Read the snapshot of the lock that a generation was made from, or return None if it is gone."""
    snapshot = store.snapshot(generation.lock)
    return read_lock(snapshot) if snapshot.exists() else None


def read_generation(folder: Path) -> Generation:
    """Read the generation.json in a generation's folder."""
    return converter.structure(json.loads((folder / DESCRIPTION).read_bytes()), Generation)


def generation_folders(profile: Path) -> list[Path]:
    """List a profile's completely written generations, oldest first."""
    folders = [folder for folder in children(profile) if folder.name.isdigit()]
    complete = [folder for folder in folders if folder / DESCRIPTION in children(folder)]
    return sorted(complete, key=lambda folder: int(folder.name))


def tombstones(profile: Path) -> list[Path]:
    """List the folders that stand for a profile's removed generations."""
    return [path for path in children(profile) if re.fullmatch(rf"\d+{re.escape(TOMBSTONE)}", path.name)]


def last_number(profile: Path) -> int:
    """Return the highest number that a profile's generations have ever had, or 0."""
    # One that has lost its description counts. One that a killed run began was never announced.
    written = (path for path in children(profile) if {path / DESCRIPTION, path / BACKUP} & {*children(path)})
    names = (path.stem for path in (*written, *tombstones(profile)))
    return max(map(int, filter(str.isdigit, names)), default=0)


def was_current_since(folder: Path, moment: float) -> bool:
    """Return whether a generation has been the current one at any time since `moment`."""
    used = folder / USED
    return int(folder.name) == current_in(folder.parent) or (used.exists() and used.stat().st_mtime >= moment)


def current_in(profile: Path) -> int | None:
    """Return the number of a profile's current generation, or None if it has none."""
    return int(os.readlink(profile / CURRENT)) if (profile / CURRENT).is_symlink() else None


def token_of(folder: Path) -> str:
    """Return the token that a process holds to protect a generation from `gc`."""
    return "/".join(folder.parts[-3:])


class Generations:
    """Lists, adds and switches the generations of one profile."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    def numbers(self) -> list[int]:
        """List the generations' numbers in ascending order."""
        return [int(folder.name) for folder in generation_folders(self.profile.folder)]

    def current(self) -> int | None:
        """Return the current generation's number, or None if there is none."""
        return current_in(self.profile.folder)

    def folder(self, number: int | None) -> Path:
        """Return a generation's folder. For None, return the link to whichever generation is current."""
        return self.profile.folder / (CURRENT if number is None else str(number))

    def hold(self, number: int) -> bool:
        """Protect a generation from `gc`, date its use, and return whether it still exists."""
        self.profile.store.roots.add_generation(token_of(self.folder(number)))
        return (self.folder(number) / DESCRIPTION).exists()

    def get(self, number: int) -> Generation:
        """Read the generation that has this number."""
        return read_generation(self.folder(number))

    def was_current(self, number: int) -> bool:
        """Return whether a generation has ever been the current one."""
        return (self.folder(number) / USED).exists()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Hold the profile's lock for the block."""
        with self.profile.store.locked(self.profile.lock_name, self.profile.recipe.stem):
            yield

    def add(self, generation: Generation) -> int:
        """Save a generation, and return its number.

        If it equals the current or the newest generation, that number is reused.
        """
        self.profile.note_recipe()
        with self.changing():
            numbers = self.numbers()
            for number in (self.current(), *numbers[-1:]):
                if number and number in numbers and self.get(number) == generation:
                    break
            else:
                self._write(self.folder(number := last_number(self.profile.folder) + 1), generation)
            if not (self.folder(number) / BACKUP).exists():
                write_backup(self.folder(number), self.profile.store)
            return number

    def _write(self, folder: Path, generation: Generation) -> None:
        store = self.profile.store
        launcher = f'#!/bin/sh\n{portable_script(generation.activation)}exec "$@"\n'
        store.write(folder / LAUNCHER, os.fsencode(launcher), 0o755)
        point(folder / LINK, str(generation.environment))
        store.write(folder / KEEPS, json.dumps(sorted(store.used)).encode())
        store.write(folder / DESCRIPTION, json.dumps(unstructure(generation), indent=1).encode())

    def switch_to(self, number: int) -> None:
        """Make a generation current, and record the time of the switch."""
        if (last := self.current()) != number:
            for folder in filter(Path.is_dir, map(self.folder, filter(None, (last, number)))):
                (folder / USED).touch()
            # direnv watches this file's time, since it follows links. Touch it first too, in case of a kill.
            (self.profile.folder / "switched").touch()
            point(self.folder(None), str(number))
            (self.profile.folder / "switched").touch()


def other_users_generations(profile: Profile, lock: str | None) -> tuple[Generations, int] | None:
    """Find another user's generation, for a user who cannot write in the store.

    Prefer one made from this lock, and otherwise take the current one for this recipe path.
    """
    candidates = []
    for user in children(profile.store.home / "profiles"):
        with suppress(PermissionError):
            for folder in (each for other in children(user) for each in generation_folders(other)):
                current = int(folder.name) == current_in(folder.parent)
                same_lock = (folder / USED).exists() and read_generation(folder).lock == lock
                same_path = folder.parent.name == profile.folder.name
                if same_lock or (same_path and current):
                    candidates.append((same_lock, current, same_path, folder.stat().st_mtime, folder))
    if not candidates:
        return None
    folder = max(candidates)[-1]
    return Generations(Profile(profile.store, profile.recipe, borrowed=folder.parent)), int(folder.name)


def write_backup(folder: Path, store: Store) -> None:
    """Write spare.json: a backup of a generation's files, and the store items that it holds.

    `gc` keeps those items as long as the generation, so a missing item counts as damage.
    """
    files = {name: os.fsdecode((folder / name).read_bytes()) for name in (LAUNCHER, KEEPS, DESCRIPTION)}
    entries = {name.partition("-")[0]: name for name in os.listdir(store.home / "entries")}
    tokens, holds = set(json.loads(files[KEEPS])), []
    unvisited = list(tokens)
    while unvisited:
        if (token := unvisited.pop()) in entries:
            holds.append(f"entries/{entries[token]}")
            unvisited += (new := Entry.at(store.home / holds[-1]).uses - tokens)
            tokens |= new
        else:
            places = (f"downloads/{token}", f"snapshots/{token}")
            holds += (place for place in places if os.path.exists(f"{store.home}/{place}"))
    store.write(folder / BACKUP, json.dumps({"files": files, "holds": sorted(holds)}).encode())


def point(link: Path, target: str) -> None:
    """Create or replace a symbolic link atomically."""
    replace_atomically(link, lambda temporary: temporary.symlink_to(target))
