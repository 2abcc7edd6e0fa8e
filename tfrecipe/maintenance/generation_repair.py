"""Checks and restores a generation's own files, against the spare copy that it keeps of them."""

import json
import os
from pathlib import Path

import attrs

from tfrecipe.environment import generations
from tfrecipe.environment.generations import DESCRIPTION, KEEPS, LAUNCHER, LINK, SPARE
from tfrecipe.errors import TfrecipeError
from tfrecipe.lockfile.io import read_lock
from tfrecipe.store.inventory import GENERATION, children
from tfrecipe.store.profile import Profile
from tfrecipe.store.repair import Repairer
from tfrecipe.store.verify import ADDED, CHANGED, MISSING, Damage

SNAPSHOT = "snapshot"
_COPIED = (LAUNCHER, KEEPS, DESCRIPTION)
_OWN = (*_COPIED, LINK, SPARE, generations.USED, generations.EXPORTED)


@attrs.frozen
class GenerationBackup:
    files: dict[str, bytes]
    environment: str
    # Paths in the store.
    holds: list[str]


def spare_of(folder: Path) -> GenerationBackup | None:
    try:
        spare = json.loads(_content(folder / SPARE) or b"")
        files = {name: os.fsencode(spare["files"][name]) for name in _COPIED}
        return GenerationBackup(
            files, json.loads(files[DESCRIPTION])["environment"], list(map(str, spare["holds"]))
        )
    except (OSError, ValueError, TypeError, KeyError):
        return None


def begun_generations(profile: Path) -> list[Path]:
    """Unlike the complete ones, these include any that has lost its description."""
    numbered = [folder for folder in children(profile) if folder.name.isdigit()]
    return [folder for folder in numbered if (folder / SPARE).exists() or (folder / DESCRIPTION).exists()]


def generation_damage(folder: Path) -> list[Damage]:
    faults = {
        path.name: ADDED for path in children(folder) if path.name not in _OWN and path.suffix != ".tmp"
    }
    if spare := spare_of(folder):
        link = folder / LINK
        wrong = [name for name, data in spare.files.items() if _content(folder / name) != data]
        wrong += [] if link.is_symlink() and os.readlink(link) == spare.environment else [LINK]
        wrong += (
            [] if (folder / LAUNCHER).exists() and (folder / LAUNCHER).stat().st_mode & 0o100 else [LAUNCHER]
        )
    else:
        # It is written last, so a killed run may have left none.
        wrong = [SPARE] if os.path.lexists(folder / SPARE) else []
    faults |= {name: CHANGED if os.path.lexists(folder / name) else MISSING for name in wrong}
    return [Damage(folder, folder / name, GENERATION, fault) for name, fault in faults.items()]


def _content(path: Path) -> bytes | None:
    """None for all but a file: opening a pipe would wait for ever."""
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None


def repair_generation(folder: Path, mender: Repairer) -> None:
    store, spare = mender.store, spare_of(folder)
    with store.locked(Profile.lock_name_at(folder.parent), folder.parent.name):
        for damage in generation_damage(folder):
            path = damage.path
            if damage.fault != MISSING:
                mender.set_aside(path)
            if spare and path.name == LINK:
                generations.point(path, spare.environment)
            elif spare and path.name in spare.files:
                store.write(path, spare.files[path.name], 0o755 if path.name == LAUNCHER else 0o644)
        if not spare and all((folder / name).is_file() for name in _COPIED):
            generations.keep_spare(folder, store)


def snapshot_damage(path: Path) -> list[Damage]:
    if not os.path.lexists(path):
        return [Damage(path, path, SNAPSHOT, MISSING)]
    try:
        if path.is_file() and generations.lock_hash(read_lock(path)) == path.name:
            return []
    except (TfrecipeError, OSError):
        pass
    return [Damage(path, path, SNAPSHOT, CHANGED)]
