"""Implement `tfrecipe verify`, which finds damage in the store and can repair it."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import attrs

from tfrecipe import machine
from tfrecipe.api.session import open_store_context
from tfrecipe.environment import generations
from tfrecipe.errors import CheckError
from tfrecipe.maintenance import generation_repair
from tfrecipe.maintenance.gc_roots import profile_folders
from tfrecipe.reporter import Reporter
from tfrecipe.store.entry import DAMAGED, Entry
from tfrecipe.store.inventory import DOWNLOAD, ENTRY, GENERATION, children
from tfrecipe.store.repair import Repairer
from tfrecipe.store.store import Store
from tfrecipe.store.verify import ADDED, MISSING, Damage, Verifier
from tfrecipe.text import pluralize

_KINDS = {"entries": ENTRY, "downloads": DOWNLOAD, "snapshots": generation_repair.SNAPSHOT}


@attrs.frozen(kw_only=True)
class Problem:
    """Describes a file in the store that is missing, changed or added, and whether it was repaired."""

    kind: str
    fault: str
    path: Path
    repaired: bool


@attrs.frozen(kw_only=True)
class Verification:
    """Holds the result of `verify`.

    `checked` counts items by kind. `set_aside` is the directory of the files that a repair took out.
    """

    checked: dict[str, int]
    problems: list[Problem]
    set_aside: Path | None = None


def verify(repair: bool, reporter: Reporter) -> Verification:
    """Check everything in the store, and repair it if requested.

    If damage remains, raise `CheckError` with the result in `details["result"]`.
    """
    machine.require_linux()
    with open_store_context(reporter) as context:
        store, verifier = context.store, Verifier()
        items = _items_to_check(store)
        with reporter.task("verify", "the store"):
            found = left = _find_damage(items, verifier)
        aside = None
        if repair and found:
            entries = [Entry.at(path) for path, kind in items.items() if kind == ENTRY]
            repairer = Repairer(store, verifier, entries)
            left = _repair(found, repairer, verifier)
            aside = repairer.aside
        if repair:
            _unmark_whole_entries(store, {damage.within for damage in left}, items)
    unrepaired = {damage.within for damage in left}
    result = Verification(
        checked={kind: list(items.values()).count(kind) for kind in (*_KINDS.values(), GENERATION)},
        problems=[
            Problem(kind=item.kind, fault=item.fault, path=item.path, repaired=item.within not in unrepaired)
            for item in found
        ],
        set_aside=aside,
    )
    if left:
        state = "could not be repaired" if repair else "in the store"
        message = f"{pluralize(len(left), 'damaged file')} {state}"
        raise CheckError("damaged-store", message, _advice(left, repair), result=result)
    return result


def _items_to_check(store: Store) -> dict[Path, str]:
    """Map each item that is or should be in the store to its kind.

    Each item is made a GC root first, so that a concurrent `gc` is not mistaken for damage.
    """
    home, items = store.home, {}
    folders = [
        folder
        for profile in profile_folders(home)
        for folder in generation_repair.all_generation_folders(profile)
    ]
    stored = [path for name in _KINDS for path in children(home / name) if not path.name.startswith(".")]
    marks = children(home / "imported")
    tokens = (path.name.partition("-")[0] for path in (*stored, *marks))
    store.roots.add(*map(generations.token_of, folders), *tokens)
    for folder in filter(os.path.lexists, folders):
        items[folder] = GENERATION
        if backup := generation_repair.read_backup(folder):
            items |= {home / held: kind for held in backup.holds if (kind := _KINDS.get(held.split("/")[0]))}
    items |= {home / "downloads" / mark.name: DOWNLOAD for mark in marks if mark.exists()}
    return items | {path: _KINDS[path.parent.name] for path in stored if os.path.lexists(path)}


def _find_damage(items: dict[Path, str], verifier: Verifier) -> list[Damage]:
    def examine(path: Path) -> list[Damage]:
        if items[path] == DOWNLOAD:
            return verifier.of_download(path)
        if items[path] == GENERATION:
            return generation_repair.generation_damage(path)
        if items[path] == generation_repair.SNAPSHOT:
            return generation_repair.snapshot_damage(path)
        return verifier.of_entry(Entry.at(path)) if path.exists() else [Damage(path, path, ENTRY, MISSING)]

    pool = ThreadPoolExecutor(min(8, machine.usable_cores()))
    try:
        return sorted(damage for found in pool.map(examine, items) for damage in found)
    finally:
        pool.shutdown(cancel_futures=True)


def _repair(found: Sequence[Damage], repairer: Repairer, verifier: Verifier) -> list[Damage]:
    """Repair the damage, trying the cheapest means first, and return the damage that remains."""
    from tfrecipe.api.repair import refetch_and_rebuild

    store, items = repairer.store, {damage.within: damage.kind for damage in found}

    def repair_from_copies() -> list[Damage]:
        for damage in _find_damage(
            {path: kind for path, kind in items.items() if kind == DOWNLOAD}, verifier
        ):
            repairer.repair_download(damage)
        for path, kind in items.items():
            if kind == ENTRY:
                repairer.repair_entry(Entry.at(path))
        # An item that did not belong in the store has been set aside, so stop checking it.
        for damage in found:
            if damage.path == damage.within and damage.fault == ADDED:
                items.pop(damage.within, None)
        return _find_damage(items, verifier)

    repairer.purge_caches(found)
    for folder in (path for path, kind in items.items() if kind == GENERATION):
        with suppress(PermissionError):  # the generation belongs to another user
            generation_repair.repair_generation(folder, repairer)
    left = repair_from_copies()
    repairer.keep_changes([damage for damage in left if damage.kind == ENTRY])
    for damage in left:
        if damage.kind == generation_repair.SNAPSHOT and damage.fault != MISSING:
            repairer.set_aside(damage.path)
        elif damage.kind == ENTRY and damage.within.exists():
            store.mark(DAMAGED, Entry.at(damage.within).key)
    if left:
        refetch_and_rebuild({damage.within for damage in left if damage.kind != GENERATION}, store)
        # The restored items may hold copies of files that other items lack.
        left = repair_from_copies()
    repairer.drop_replaced_downloads()
    return left


def _unmark_whole_entries(store: Store, damaged: set[Path], items: dict[Path, str]) -> None:
    """Remove the damage mark from every intact entry.

    This includes entries marked only to have their parts restored, or marked by a repair that was killed.
    """
    whole = {Entry.at(path).key for path, kind in items.items() if kind == ENTRY and path not in damaged}
    for mark in children(store.home / DAMAGED):
        if mark.name in whole:
            mark.unlink(missing_ok=True)


def _advice(left: Sequence[Damage], repaired: bool) -> str:
    if not repaired:
        return "Run `tfrecipe verify --repair`."
    advice = {
        DOWNLOAD: "Get each download elsewhere and run `tfrecipe import FILE`; its name here is its sha256.",
        ENTRY: "A damaged entry stays, and the next `realize` that needs it makes it again.",
        GENERATION: "Only its owner can repair a generation.",
        generation_repair.SNAPSHOT: "A snapshot comes back when its lock is realized again.",
    }
    lines = [advice[kind] for kind in dict.fromkeys(damage.kind for damage in left)]
    return "\n".join([*lines, "What you no longer need, `tfrecipe gc` removes."])
