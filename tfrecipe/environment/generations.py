"""A recipe's numbered environments. `current` points at the one in use, and moves atomically.

N/generation.json   what it is; written last
N/env               the environment
N/run               runs a command in it, with no need of tfrecipe
N/keeps.json        the keys and hashes that realizing it looked up
N/spare.json        a copy of those files, and what the store held for it, for `verify`
N/used              there once it has been current, and dated when it last was
N/exported          there once an export has named it by number
"""

import json
import os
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
LINK, LAUNCHER, SPARE = "env", "run", "spare.json"


@attrs.frozen(kw_only=True)
class Generation:
    # A hash of the lock that it was made from.
    lock: str
    environment: Path
    activation: Activation
    tests: tuple[Test, ...] = ()


def lock_hash(lock: Lock) -> str:
    return hash_value(unstructure(lock))


def keep_lock(lock: Lock, store: Store) -> None:
    """Exports describe a generation, whatever has become of the recipe's lock since."""
    if not (snapshot := store.snapshot(lock_hash(lock))).exists():
        store.write(snapshot, lock_text(lock).encode())


def kept_lock(generation: Generation, store: Store) -> Lock | None:
    snapshot = store.snapshot(generation.lock)
    return read_lock(snapshot) if snapshot.exists() else None


def read_generation(folder: Path) -> Generation:
    return converter.structure(json.loads((folder / DESCRIPTION).read_bytes()), Generation)


def generation_folders(profile: Path) -> list[Path]:
    folders = [folder for folder in children(profile) if folder.name.isdigit()]
    complete = [folder for folder in folders if folder / DESCRIPTION in children(folder)]
    return sorted(complete, key=lambda folder: int(folder.name))


def current_in(profile: Path) -> int | None:
    return int(os.readlink(profile / CURRENT)) if (profile / CURRENT).is_symlink() else None


def token_of(folder: Path) -> str:
    """What a process holds to keep a generation from being collected."""
    return "/".join(folder.parts[-3:])


class Generations:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    def numbers(self) -> list[int]:
        return [int(folder.name) for folder in generation_folders(self.profile.folder)]

    def current(self) -> int | None:
        return current_in(self.profile.folder)

    def folder(self, number: int | None) -> Path:
        """With None, a path that leads to whichever generation is current."""
        return self.profile.folder / (CURRENT if number is None else str(number))

    def hold(self, number: int) -> bool:
        """Keep a generation from `gc`, if it is still there."""
        self.profile.store.roots.add(token_of(self.folder(number)))
        return (self.folder(number) / DESCRIPTION).exists()

    def get(self, number: int) -> Generation:
        return read_generation(self.folder(number))

    def was_current(self, number: int) -> bool:
        return (self.folder(number) / USED).exists()

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self.profile.store.locked(self.profile.lock_name, self.profile.recipe.stem):
            yield

    def add(self, generation: Generation) -> int:
        """Its number, which is the current or the newest one's if nothing has changed since."""
        self.profile.note_recipe()
        with self.changing():
            numbers = self.numbers()
            for number in (self.current(), *numbers[-1:]):
                if number and number in numbers and self.get(number) == generation:
                    break
            else:
                self._write(self.folder(number := max(numbers, default=0) + 1), generation)
            if not (self.folder(number) / SPARE).exists():
                keep_spare(self.folder(number), self.profile.store)
            return number

    def _write(self, folder: Path, generation: Generation) -> None:
        store = self.profile.store
        launcher = f'#!/bin/sh\n{portable_script(generation.activation)}exec "$@"\n'
        store.write(folder / LAUNCHER, os.fsencode(launcher), 0o755)
        point(folder / LINK, str(generation.environment))
        store.write(folder / KEEPS, json.dumps(sorted(store.used)).encode())
        store.write(folder / DESCRIPTION, json.dumps(unstructure(generation), indent=1).encode())

    def switch_to(self, number: int) -> None:
        if (last := self.current()) != number:
            for folder in filter(Path.is_dir, map(self.folder, filter(None, (last, number)))):
                (folder / USED).touch()
            # For direnv, which watches a file's time and follows links. Also before, in case of a kill.
            (self.profile.folder / "switched").touch()
            point(self.folder(None), str(number))
            (self.profile.folder / "switched").touch()


def other_users_generations(profile: Profile, lock: str | None) -> tuple[Generations, int] | None:
    """For a user who cannot write in the store, another's: made from this lock, or else for this path."""
    offers = []
    for user in children(profile.store.home / "profiles"):
        with suppress(PermissionError):
            for folder in (each for other in children(user) for each in generation_folders(other)):
                current = int(folder.name) == current_in(folder.parent)
                same_lock = (folder / USED).exists() and read_generation(folder).lock == lock
                same_path = folder.parent.name == profile.folder.name
                if same_lock or (same_path and current):
                    offers.append((same_lock, current, same_path, folder.stat().st_mtime, folder))
    if not offers:
        return None
    folder = max(offers)[-1]
    return Generations(Profile(profile.store, profile.recipe, borrowed=folder.parent)), int(folder.name)


def keep_spare(folder: Path, store: Store) -> None:
    """`holds` is what `gc` leaves for as long as the generation, so that its absence is damage."""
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
    store.write(folder / SPARE, json.dumps({"files": files, "holds": sorted(holds)}).encode())


def point(link: Path, target: str) -> None:
    replace_atomically(link, lambda temporary: temporary.symlink_to(target))
