"""Collect a store's garbage.

An item is kept while something holds its token, the name by which a GC root refers to it. Live processes,
current generations and other users' generations always hold theirs. The other holders are *claims*, which are
given up, oldest first, to meet an age or size limit.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from tfrecipe.environment import generations
from tfrecipe.lockfile.keys import key_of
from tfrecipe.maintenance.gc_roots import GcRoots, profile_folders, read_notes, recipe_of, scan_tokens
from tfrecipe.maintenance.in_use import tokens_in_use
from tfrecipe.maintenance.trash import empty_trash, move_to_trash
from tfrecipe.store import inventory
from tfrecipe.store.inventory import Usage, children
from tfrecipe.store.lease import UNSEEN_SECONDS, host_name
from tfrecipe.store.profile import Profile
from tfrecipe.store.spares import SpareFiles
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
    store.roots.spares = SpareFiles(store.home)
    with store.locked("collecting", "the store's garbage"):
        # Measure before freezing the roots, because measuring is slow and other processes wait on a freeze.
        usage = Usage(item.path for item in GcRoots(store.home, builds).store_items)
        trash: list[Path] = []
        try:
            with store.roots.frozen() as live:
                collector = _Collector(store.home, builds, usage, limits, live, store.roots.lease.now())
                removed = collector.removals()
                for item in () if dry_run else removed:
                    trash += move_to_trash(item.kind, item.path, store.home)
        finally:
            empty_trash(trash)
    for note in collector.notes():
        store.reporter.note(note)
    return Collection(removed=removed, freed=sum(item.size for item in removed), remaining=usage.total)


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
        self, home: Path, builds: Sequence[Path], usage: Usage, limits: Limits, live: set[str], now: float
    ) -> None:
        self.usage, self.limits, self.live, self.now = usage, limits, live, now
        self.roots = GcRoots(home, builds)
        self.processes = tokens_in_use(self.roots.store_items, [home, *builds], now)
        self.held = live | self.processes.keys()
        # For each generation that stays only because it may be in use: its last use, and a note that says so.
        self.spared: list[tuple[float, str]] = []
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
            dates = [folder / generations.DESCRIPTION, folder / generations.USED, folder]
            newest = max(newest, dates[0].stat().st_mtime)
            current = int(folder.name) == generations.current_in(profile)
            exported = (folder / generations.EXPORTED).exists() or (
                current and (profile / generations.EXPORTED).exists()
            )
            token = generations.token_of(folder)
            last_use = max(file.stat().st_mtime for file in dates if file.exists())
            if fixed or (current and not abandoned) or (exported and not self.limits.exported):
                self.held.add(token)
            elif reason := self._sign_of_use(folder):
                self.held.add(token)
                name = profile.name.partition("-")[2]
                self.spared.append((last_use, f"generation {folder.name} of {name} stays: {reason}"))
            else:
                yield _Claim(last_use, frozenset([token]))
        # Slurm jobs run offline, and may wait for days with no process to hold their inputs.
        for job_spec in (mark.with_name("ticket.json") for mark in profile.glob("jobs/*/submitted")):
            if fixed or self._may_be_unfinished(job_spec.parent):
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

    def _sign_of_use(self, folder: Path) -> str | None:
        """Say why a generation is or may be in use, or return None if nothing suggests that."""
        token, environment = generations.token_of(folder), Entry.at((folder / "env").resolve().parent).key
        if pid := self.processes.get(token) or self.processes.get(environment):
            return f"process {pid} uses it"
        if token in self.live:
            return "a running command, or a shell that activated it, uses it"
        # Nothing shows a job that loaded a module on another host, or one that still waits in a queue.
        if not self.limits.exported and (mark := folder.parent / generations.EXPORTED).exists():
            since = max(mark.stat().st_mtime, self.now - UNSEEN_SECONDS)
            if generations.was_current_since(folder, since):
                return "a job that an export started on another host may use it. If none does, add --exported"
        return None

    def _may_be_unfinished(self, job: Path) -> bool:
        """Return whether a Slurm job has left no outcome, and is recent enough to be waiting or running."""
        try:
            submitted = (job / "submitted").stat().st_mtime
            ended = any(file.stat().st_mtime >= submitted for file in job.glob("outcome-*.json"))
        except FileNotFoundError:
            return False
        return not ended and submitted > self.now - UNSEEN_SECONDS

    def notes(self) -> list[str]:
        """Explain the generations that stay although the limits call for them. Call this after `removals`."""
        age, size = self.limits.older_than, self.limits.max_size
        too_large = size is not None and self.usage.total > size
        return [
            note for used, note in self.spared if too_large or (age is not None and used <= self.now - age)
        ]

    def removals(self) -> list[Removed]:
        """List the items to remove, giving up as few claims as the limits allow."""
        age, size = self.limits.older_than, self.limits.max_size
        cutoff = self.now - (age or 0)
        removed: list[Removed] = []
        left, total = list(self.roots.store_items), self.usage.total
        for given_up in range(len(self.claims) + 1):
            if given_up:
                too_old = age is not None and (not age or self.claims[given_up - 1].time <= cutoff)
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
