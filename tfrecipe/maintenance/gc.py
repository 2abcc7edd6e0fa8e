"""Collect a store's garbage.

An item is kept while something holds its token, the name by which a GC root refers to it. Live processes,
current generations and other users' generations always hold theirs. The other holders are *claims*, which are
given up, oldest first, to meet an age or size limit.
"""

import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import attrs

from tfrecipe.environment import generations
from tfrecipe.files import remove_tree
from tfrecipe.lockfile.keys import key_of
from tfrecipe.maintenance.gc_roots import GcRoots, profile_folders, read_notes, recipe_of, scan_tokens
from tfrecipe.store import inventory
from tfrecipe.store.entry import DAMAGED
from tfrecipe.store.inventory import Usage, children
from tfrecipe.store.lease import host_name
from tfrecipe.store.profile import Profile
from tfrecipe.store.roots import environments_in_use
from tfrecipe.store.store import Entry, Store


@attrs.frozen(kw_only=True)
class Limits:
    """Says how much `gc` may remove.

    `older_than` is in seconds and `max_size` in bytes. `imported` and `exported` allow removing irreplaceable
    downloads and exported generations.
    """

    older_than: float | None = None
    max_size: int | None = None
    imported: bool = False
    exported: bool = False


@attrs.frozen
class Removed:
    """Describes a removed item. `size` is the space freed, given that the items before it are gone."""

    kind: str
    path: Path
    size: int


@attrs.frozen(kw_only=True)
class Collection:
    """Lists what `gc` removed, with the bytes freed and the bytes that remain in the store."""

    removed: list[Removed]
    freed: int
    remaining: int


@attrs.frozen
class _Claim:
    """Keeps tokens until a limit requires giving them up. The claim with the earliest `time` goes first."""

    time: float
    tokens: frozenset[str]


def collect(store: Store, builds: Sequence[Path], limits: Limits, dry_run: bool) -> Collection:
    """Remove what no GC root keeps from a store and its build directories. A dry run only lists it."""
    if not (store.home / "format").is_file():
        return Collection(removed=[], freed=0, remaining=0)
    with store.locked("collecting", "the store's garbage"):
        # Measure before freezing the roots, because measuring is slow and other processes wait on a freeze.
        usage = Usage(item.path for item in GcRoots(store.home, builds).store_items)
        with store.roots.frozen() as live:
            removed = _Collector(store.home, builds, usage, limits, live).removals()
            trash = [] if dry_run else _move_to_trash(removed, store)
        for path in trash:
            remove_tree(path)
    return Collection(removed=removed, freed=sum(item.size for item in removed), remaining=usage.total)


def _move_to_trash(removed: Sequence[Removed], store: Store) -> list[Path]:
    """Rename the items to trash names, so that a half-deleted item is never taken for a complete one."""
    trash = []
    for item in removed:
        if item.kind == inventory.DOWNLOAD:
            (store.home / "imported" / item.path.name).unlink(missing_ok=True)
        # A process that has just ended may have removed its own scratch directory.
        with suppress(FileNotFoundError):
            if (
                item.kind == inventory.GENERATION
                and (item.path.parent / generations.CURRENT).resolve() == item.path.resolve()
            ):
                (item.path.parent / generations.CURRENT).unlink()
            trash.append(item.path.rename(item.path.with_name(inventory.TRASH + secrets.token_hex(8))))
        if item.kind == inventory.ENTRY:
            (store.home / DAMAGED / Entry.at(item.path).key).unlink(missing_ok=True)
    return trash


def _is_abandoned(profile: Path) -> bool:
    """Return whether a profile's recipe was deleted.

    A recipe on another host's local disk only seems deleted, and does not count.
    """
    recipe, host = recipe_of(profile), read_notes(profile / "recipe.json").get("host", host_name())
    return (
        recipe is not None
        and not os.path.lexists(recipe)
        and (host == host_name() or os.path.exists(recipe.parent))
    )


def _is_owned_by_another_user(path: Path) -> bool:
    """Return whether another user owns a path.

    Only its owner or root can make a read-only directory removable.
    """
    try:
        return os.getuid() not in (0, path.lstat().st_uid)
    except FileNotFoundError:
        return False


class _Collector:
    """Decides what to remove. `held` tokens always stay, and `claims` may be given up."""

    def __init__(
        self, home: Path, builds: Sequence[Path], usage: Usage, limits: Limits, live: set[str]
    ) -> None:
        self.usage, self.limits = usage, limits
        self.roots = GcRoots(home, builds)
        self.held = live | {Entry.at(path.parent).key for path in environments_in_use()}
        if not limits.imported:
            spared = (*children(home / "imported"), *children(home / inventory.SET_ASIDE))
            self.held |= {path.name for path in spared}
        # Items that appeared after the measuring are left for the next collection.
        self.held |= {item.token for item in self.roots.store_items if item.path not in usage.changed}
        self.held |= {item.token for item in self.roots.store_items if _is_owned_by_another_user(item.path)}
        self.claims = [claim for profile in profile_folders(home) for claim in self._claims_of(profile)]
        results = {item.token for item in self.roots.store_items if item.kind == inventory.ENTRY}
        for item in self.roots.store_items:
            failed = item.kind == inventory.LOG and item.token not in results
            if failed or item.kind in (inventory.BUILD, inventory.CACHE):
                self.claims.append(_Claim(usage.changed.get(item.path, 0), frozenset([item.token])))
        self.claims.sort(key=lambda claim: claim.time)

    def _claims_of(self, profile: Path) -> Iterator[_Claim]:
        """Yield a profile's claims, and add to `held` the tokens that it must never give up."""
        fixed = profile.parent.name != str(os.getuid()) or Profile.lock_name_at(profile) in self.held
        abandoned, newest = _is_abandoned(profile), 0.0
        for folder in generations.generation_folders(profile):
            dates = [folder / generations.DESCRIPTION, folder / generations.USED]
            newest = max(newest, dates[0].stat().st_mtime)
            current = int(folder.name) == generations.current_in(profile)
            exported = (folder / generations.EXPORTED).exists() or (
                current and (profile / generations.EXPORTED).exists()
            )
            token = generations.token_of(folder)
            in_use = Entry.at((folder / "env").resolve().parent).key in self.held and current
            if fixed or in_use or (current and not abandoned) or (exported and not self.limits.exported):
                self.held.add(token)
            else:
                yield _Claim(max(file.stat().st_mtime for file in dates if file.exists()), frozenset([token]))
        # Slurm jobs run offline, and may wait for days with no process to hold their inputs.
        for job_spec in (mark.with_name("ticket.json") for mark in profile.glob("jobs/*/submitted")):
            if fixed:
                self.held |= scan_tokens(job_spec)
            else:
                yield _Claim(job_spec.parent.stat().st_mtime, frozenset(scan_tokens(job_spec)))
        # Claim the results of a realize that made no generation: it failed, was killed or used --only.
        done, planned = profile / "inputs.json", profile / "planned.json"
        changed = max((notes.stat().st_mtime for notes in (done, planned) if notes.exists()), default=0)
        if changed > newest:
            keys = {key_of(inputs) for inputs in read_notes(done).values() if isinstance(inputs, dict)}
            tokens = frozenset({*keys, *scan_tokens(planned)})
            if fixed:
                self.held |= tokens
            else:
                yield _Claim(changed, tokens)

    def removals(self) -> list[Removed]:
        age, size = self.limits.older_than, self.limits.max_size
        cutoff = time.time() - (age or 0)
        removed: list[Removed] = []
        left, total = list(self.roots.store_items), self.usage.total
        for given_up in range(len(self.claims) + 1):
            if given_up:
                too_old = age is not None and self.claims[given_up - 1].time <= cutoff
                if not too_old and (size is None or total <= size):
                    break
            claimed = (token for claim in self.claims[given_up:] for token in claim.tokens)
            kept = self.roots.closure([*self.held, *claimed])
            # Remove generations first, so that an interruption leaves none without its environment.
            for item in sorted(left, key=lambda item: item.kind != inventory.GENERATION):
                young = self.usage.changed.get(item.path, 0) > cutoff and item.kind != inventory.GENERATION
                if item.token in kept or (age and young and (size is None or total <= size)):
                    continue
                removed.append(Removed(item.kind, item.path, self.usage.release(item.path)))
                total -= removed[-1].size
            gone = {item.path for item in removed}
            left = [item for item in left if item.path not in gone]
        return removed
