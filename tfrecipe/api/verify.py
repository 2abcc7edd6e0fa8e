"""The `verify` operation."""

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
    kind: str
    fault: str
    path: Path
    repaired: bool


@attrs.frozen(kw_only=True)
class Verification:
    """`checked` counts by kind. `set_aside` holds what a repair took out."""

    checked: dict[str, int]
    problems: list[Problem]
    set_aside: Path | None = None


def verify(repair: bool, reporter: Reporter) -> Verification:
    """While damage remains, the result comes as `details["result"]` of an error."""
    machine.require_linux()
    with open_store_context(reporter) as context:
        store, inspector = context.store, Verifier()
        things = _things(store)
        with reporter.task("verify", "the store"):
            found = left = _damage(things, inspector)
        aside = None
        if repair and found:
            entries = [Entry.at(path) for path, kind in things.items() if kind == ENTRY]
            mender = Repairer(store, inspector, entries)
            left = _repair(found, mender, inspector)
            aside = mender.aside
        if repair:
            _unmark_whole_entries(store, {damage.within for damage in left}, things)
    unrepaired = {damage.within for damage in left}
    result = Verification(
        checked={kind: list(things.values()).count(kind) for kind in (*_KINDS.values(), GENERATION)},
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


def _things(store: Store) -> dict[Path, str]:
    """All that is there or should be, with its kind. Each is held first, so that `gc` cannot seem a fault."""
    home, things = store.home, {}
    begun = [
        folder for profile in profile_folders(home) for folder in generation_repair.begun_generations(profile)
    ]
    stored = [path for name in _KINDS for path in children(home / name) if not path.name.startswith(".")]
    marks = children(home / "imported")
    tokens = (path.name.partition("-")[0] for path in (*stored, *marks))
    store.roots.add(*map(generations.token_of, begun), *tokens)
    for folder in filter(os.path.lexists, begun):
        things[folder] = GENERATION
        if spare := generation_repair.spare_of(folder):
            things |= {home / held: kind for held in spare.holds if (kind := _KINDS.get(held.split("/")[0]))}
    things |= {home / "downloads" / mark.name: DOWNLOAD for mark in marks if mark.exists()}
    return things | {path: _KINDS[path.parent.name] for path in stored if os.path.lexists(path)}


def _damage(things: dict[Path, str], inspector: Verifier) -> list[Damage]:
    def examine(path: Path) -> list[Damage]:
        if things[path] == DOWNLOAD:
            return inspector.of_download(path)
        if things[path] == GENERATION:
            return generation_repair.generation_damage(path)
        if things[path] == generation_repair.SNAPSHOT:
            return generation_repair.snapshot_damage(path)
        return inspector.of_entry(Entry.at(path)) if path.exists() else [Damage(path, path, ENTRY, MISSING)]

    pool = ThreadPoolExecutor(min(8, machine.usable_cores()))
    try:
        return sorted(damage for found in pool.map(examine, things) for damage in found)
    finally:
        pool.shutdown(cancel_futures=True)


def _repair(found: Sequence[Damage], mender: Repairer, inspector: Verifier) -> list[Damage]:
    """From the cheapest means to the dearest. Returns the damage that is left."""
    from tfrecipe.api.repair import refetch_and_rebuild

    store, things = mender.store, {damage.within: damage.kind for damage in found}

    def mend() -> list[Damage]:
        for damage in _damage({path: kind for path, kind in things.items() if kind == DOWNLOAD}, inspector):
            mender.mend_download(damage)
        for path, kind in things.items():
            if kind == ENTRY:
                mender.mend_entry(Entry.at(path))
        # What was added and has been set aside is no longer looked for.
        for damage in found:
            if damage.path == damage.within and damage.fault == ADDED:
                things.pop(damage.within, None)
        return _damage(things, inspector)

    mender.purge_caches(found)
    for folder in (path for path, kind in things.items() if kind == GENERATION):
        with suppress(PermissionError):  # another user's
            generation_repair.repair_generation(folder, mender)
    left = mend()
    mender.keep_changes([damage for damage in left if damage.kind == ENTRY])
    for damage in left:
        if damage.kind == generation_repair.SNAPSHOT and damage.fault != MISSING:
            mender.set_aside(damage.path)
        elif damage.kind == ENTRY and damage.within.exists():
            store.mark(DAMAGED, Entry.at(damage.within).key)
    if left:
        refetch_and_rebuild({damage.within for damage in left if damage.kind != GENERATION}, store)
        # What has come back may hold the files that others lack.
        left = mend()
    mender.drop_replaced_downloads()
    return left


def _unmark_whole_entries(store: Store, damaged: set[Path], things: dict[Path, str]) -> None:
    """Also those that were marked only to have their parts made again, or by a repair that was killed."""
    whole = {Entry.at(path).key for path, kind in things.items() if kind == ENTRY and path not in damaged}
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
