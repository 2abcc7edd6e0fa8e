"""Check and restore a generation's own files, using the backup that each generation keeps of them."""

import json
import os
from pathlib import Path

import attrs

from tfrecipe.environment import generations
from tfrecipe.environment.generations import BACKUP, DESCRIPTION, KEEPS, LAUNCHER, LINK
from tfrecipe.errors import TfrecipeError
from tfrecipe.lockfile.io import read_lock
from tfrecipe.store.inventory import GENERATION, children
from tfrecipe.store.profile import Profile
from tfrecipe.store.repair import Repairer
from tfrecipe.store.verify import ADDED, CHANGED, MISSING, Damage

SNAPSHOT = "snapshot"
_COPIED = (LAUNCHER, KEEPS, DESCRIPTION)
_OWN = (*_COPIED, LINK, BACKUP, generations.USED, generations.EXPORTED)


@attrs.frozen
class GenerationBackup:
    """Holds the backup of a generation's files and of the target of its environment link."""

    files: dict[str, bytes]
    environment: str
    # The paths that the generation needs, relative to the store.
    holds: list[str]


def read_backup(folder: Path) -> GenerationBackup | None:
    """Read a generation's backup. Return None if it is missing or unreadable."""
    try:
        backup = json.loads(_content(folder / BACKUP) or b"")
        files = {name: os.fsencode(backup["files"][name]) for name in _COPIED}
        return GenerationBackup(
            files, json.loads(files[DESCRIPTION])["environment"], list(map(str, backup["holds"]))
        )
    except (OSError, ValueError, TypeError, KeyError):
        return None


def all_generation_folders(profile: Path) -> list[Path]:
    """List a profile's generation directories, including any that has lost its description file."""
    numbered = [folder for folder in children(profile) if folder.name.isdigit()]
    return [folder for folder in numbered if (folder / BACKUP).exists() or (folder / DESCRIPTION).exists()]


def generation_damage(folder: Path) -> list[Damage]:
    """List the files of a generation that are missing, changed or added."""
    faults = {
        path.name: ADDED for path in children(folder) if path.name not in _OWN and path.suffix != ".tmp"
    }
    if backup := read_backup(folder):
        link = folder / LINK
        wrong = [name for name, data in backup.files.items() if _content(folder / name) != data]
        wrong += [] if link.is_symlink() and os.readlink(link) == backup.environment else [LINK]
        wrong += (
            [] if (folder / LAUNCHER).exists() and (folder / LAUNCHER).stat().st_mode & 0o100 else [LAUNCHER]
        )
    else:
        # The backup is written last, so a killed run may have left none. Only an unreadable one is damage.
        wrong = [BACKUP] if os.path.lexists(folder / BACKUP) else []
    faults |= {name: CHANGED if os.path.lexists(folder / name) else MISSING for name in wrong}
    return [Damage(folder, folder / name, GENERATION, fault) for name, fault in faults.items()]


def _content(path: Path) -> bytes | None:
    """Read a regular file, and return None for anything else. Opening a pipe would block for ever."""
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None


def repair_generation(folder: Path, repairer: Repairer) -> None:
    """Set aside a generation's damaged files and restore them from its backup, or else write a new backup."""
    store, backup = repairer.store, read_backup(folder)
    with store.locked(Profile.lock_name_at(folder.parent), folder.parent.name):
        for damage in generation_damage(folder):
            path = damage.path
            if damage.fault != MISSING:
                repairer.set_aside(path)
            if backup and path.name == LINK:
                generations.point(path, backup.environment)
            elif backup and path.name in backup.files:
                store.write(path, backup.files[path.name], 0o755 if path.name == LAUNCHER else 0o644)
        if not backup and all((folder / name).is_file() for name in _COPIED):
            generations.write_backup(folder, store)


def snapshot_damage(path: Path) -> list[Damage]:
    """Report a lock snapshot as damaged if it is missing or does not match the hash in its name."""
    if not os.path.lexists(path):
        return [Damage(path, path, SNAPSHOT, MISSING)]
    try:
        if path.is_file() and generations.lock_hash(read_lock(path)) == path.name:
            return []
    except (TfrecipeError, OSError):
        pass
    return [Damage(path, path, SNAPSHOT, CHANGED)]
