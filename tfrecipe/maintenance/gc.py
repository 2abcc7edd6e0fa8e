"""Collects a store's garbage.

A thing stays while something holds its token. Live processes, current generations and other users' ones
always do. The other holders are *claims*, which are given up, oldest first, to meet an age or a size.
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
from tfrecipe.maintenance.gc_roots import GcRoots, named_in, notes_in, profile_folders, recipe_of
from tfrecipe.store import inventory
from tfrecipe.store.entry import DAMAGED
from tfrecipe.store.inventory import Usage, children
from tfrecipe.store.lease import host_name
from tfrecipe.store.profile import Profile
from tfrecipe.store.roots import environments_in_use
from tfrecipe.store.store import Entry, Store


@attrs.frozen(kw_only=True)
class Limits:
    """`older_than` is in seconds and `max_size` in bytes. The others widen what may go."""

    older_than: float | None = None
    max_size: int | None = None
    imported: bool = False
    exported: bool = False


@attrs.frozen
class Removed:
    """`size` is what its removal frees, after those before it."""

    kind: str
    path: Path
    size: int


@attrs.frozen(kw_only=True)
class Collection:
    removed: list[Removed]
    freed: int
    remaining: int


@attrs.frozen
class _Claim:
    time: float
    tokens: frozenset[str]


def collect(store: Store, builds: Sequence[Path], limits: Limits, dry_run: bool) -> Collection:
    if not (store.home / "format").is_file():
        return Collection(removed=[], freed=0, remaining=0)
    with store.locked("collecting", "the store's garbage"):
        # Measuring takes long, and other processes wait only while the roots are frozen.
        usage = Usage(thing.path for thing in GcRoots(store.home, builds).things)
        with store.roots.frozen() as live:
            removed = _Decision(store.home, builds, usage, limits, live).removals()
            trash = [] if dry_run else _moved_to_trash(removed, store)
        for path in trash:
            remove_tree(path)
    return Collection(removed=removed, freed=sum(item.size for item in removed), remaining=usage.total)


def _moved_to_trash(removed: Sequence[Removed], store: Store) -> list[Path]:
    """Each thing vanishes at once, so that no half-removed one is taken for whole."""
    trash = []
    for item in removed:
        if item.kind == inventory.DOWNLOAD:
            (store.home / "imported" / item.path.name).unlink(missing_ok=True)
        # A process that has just ended may have taken its scratch folder with it.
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
    """Whether its recipe was deleted. One on another host's own disk only seems so."""
    recipe, host = recipe_of(profile), notes_in(profile / "recipe.json").get("host", host_name())
    return (
        recipe is not None
        and not os.path.lexists(recipe)
        and (host == host_name() or os.path.exists(recipe.parent))
    )


def _is_anothers(path: Path) -> bool:
    """Only its owner, or root, can make a read-only folder removable."""
    try:
        return os.getuid() not in (0, path.lstat().st_uid)
    except FileNotFoundError:
        return False


class _Decision:
    def __init__(
        self, home: Path, builds: Sequence[Path], usage: Usage, limits: Limits, live: set[str]
    ) -> None:
        self.usage, self.limits = usage, limits
        self.holdings = GcRoots(home, builds)
        self.held = live | {Entry.at(path.parent).key for path in environments_in_use()}
        if not limits.imported:
            spared = (*children(home / "imported"), *children(home / inventory.SET_ASIDE))
            self.held |= {path.name for path in spared}
        # What has appeared since the measuring is left for another time.
        self.held |= {thing.token for thing in self.holdings.things if thing.path not in usage.changed}
        self.held |= {thing.token for thing in self.holdings.things if _is_anothers(thing.path)}
        self.claims = [claim for profile in profile_folders(home) for claim in self._claims_of(profile)]
        results = {thing.token for thing in self.holdings.things if thing.kind == inventory.ENTRY}
        for thing in self.holdings.things:
            failed = thing.kind == inventory.LOG and thing.token not in results
            if failed or thing.kind in (inventory.BUILD, inventory.CACHE):
                self.claims.append(_Claim(usage.changed.get(thing.path, 0), frozenset([thing.token])))
        self.claims.sort(key=lambda claim: claim.time)

    def _claims_of(self, profile: Path) -> Iterator[_Claim]:
        """Those of its holdings that are no mere claims join `held`."""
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
        # Slurm's jobs run offline, and may wait for days with no process to hold their inputs.
        for ticket in (mark.with_name("ticket.json") for mark in profile.glob("jobs/*/submitted")):
            if fixed:
                self.held |= named_in(ticket)
            else:
                yield _Claim(ticket.parent.stat().st_mtime, frozenset(named_in(ticket)))
        # The results of a realize that made no generation: it failed, was killed, or was to make only some.
        done, planned = profile / "inputs.json", profile / "planned.json"
        changed = max((notes.stat().st_mtime for notes in (done, planned) if notes.exists()), default=0)
        if changed > newest:
            keys = {key_of(inputs) for inputs in notes_in(done).values() if isinstance(inputs, dict)}
            tokens = frozenset({*keys, *named_in(planned)})
            if fixed:
                self.held |= tokens
            else:
                yield _Claim(changed, tokens)

    def removals(self) -> list[Removed]:
        age, size = self.limits.older_than, self.limits.max_size
        cutoff = time.time() - (age or 0)
        removed: list[Removed] = []
        left, total = list(self.holdings.things), self.usage.total
        for given_up in range(len(self.claims) + 1):
            if given_up:
                too_old = age is not None and self.claims[given_up - 1].time <= cutoff
                if not too_old and (size is None or total <= size):
                    break
            claimed = (token for claim in self.claims[given_up:] for token in claim.tokens)
            kept = self.holdings.closure([*self.held, *claimed])
            # Generations first: should this be cut short, none is left without its environment.
            for thing in sorted(left, key=lambda thing: thing.kind != inventory.GENERATION):
                young = self.usage.changed.get(thing.path, 0) > cutoff and thing.kind != inventory.GENERATION
                if thing.token in kept or (age and young and (size is None or total <= size)):
                    continue
                removed.append(Removed(thing.kind, thing.path, self.usage.release(thing.path)))
                total -= removed[-1].size
            gone = {item.path for item in removed}
            left = [thing for thing in left if thing.path not in gone]
        return removed
