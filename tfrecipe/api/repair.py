"""Fetch and build again whatever `verify --repair` found no copy of, using the locks that the store knows."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tfrecipe.api.session import open_context
from tfrecipe.build.bazel_fetch import declared_downloads
from tfrecipe.build.isolation import Isolation
from tfrecipe.build.local_backend import LocalBackend
from tfrecipe.build.plan import Plan, PlanOptions, make_plan
from tfrecipe.environment import generations
from tfrecipe.environment.assemble import Assembly
from tfrecipe.errors import TfrecipeError, machine_errors
from tfrecipe.lockfile.io import read_lock
from tfrecipe.lockfile.model import Lock
from tfrecipe.maintenance import generation_repair
from tfrecipe.maintenance.gc_roots import profile_folders, recipe_of
from tfrecipe.prefix.wheels import installed_wheels_of
from tfrecipe.recipe.discovery import lock_path_of, project_recipes
from tfrecipe.recipe.loader import load_recipe
from tfrecipe.reporter import Reporter
from tfrecipe.sources.base import Context
from tfrecipe.sources.kinds import inputs_of
from tfrecipe.sources.pypi_indexes import remember_logins
from tfrecipe.store.entry import DAMAGED, Entry
from tfrecipe.store.profile import Profile
from tfrecipe.store.store import Store


def refetch_and_rebuild(paths: Collection[Path], store: Store) -> None:
    """Restore the entries, downloads and snapshots in `paths`, which are absent or marked as damaged.

    A failure is reported as a warning.
    """

    def missing_tokens() -> set[str]:
        there = (
            Entry.at(path).exists() if path.parent.name == "entries" else path.exists() for path in paths
        )
        return {path.name.partition("-")[0] for path, whole in zip(paths, there, strict=True) if not whole}

    for recipe, lock in _known_locks(store):
        # Try without the sandbox too, because a result built without isolation has a different key.
        for sandbox in (None, "off"):
            if not (wanted := missing_tokens()):
                return
            with (
                _errors_as_warnings(f"cannot repair with {recipe}", store.reporter),
                open_context(recipe, store.reporter, home=store.home, sandbox=sandbox) as context,
            ):
                # The recipe may be gone or broken by now, and the lock is enough for a public file.
                with suppress(TfrecipeError):
                    remember_logins(load_recipe(recipe), context)
                if generations.lock_hash(lock) in wanted:
                    generations.keep_lock(lock, context.store)
                _Rebuilder(lock, wanted, context).run(fetch=sandbox is None)


def _known_locks(store: Store) -> Iterator[tuple[Path, Lock]]:
    """Yield each recipe and lock of this project, of every profile and of their generations."""
    files = {(recipe, lock_path_of(recipe)): None for recipe in project_recipes().values()}
    for profile in profile_folders(store.home):
        if recipe := recipe_of(profile):
            files[recipe, lock_path_of(recipe)] = None
            for backup in filter(
                None, map(generation_repair.read_backup, generation_repair.all_generation_folders(profile))
            ):
                kept = (store.home / held for held in backup.holds if held.startswith("snapshots/"))
                files |= {(recipe, snapshot): None for snapshot in kept}
    seen = set()
    for recipe, file in files:
        try:
            lock = read_lock(file)
        except (TfrecipeError, OSError):
            continue
        if (identity := (recipe, generations.lock_hash(lock))) not in seen:
            seen.add(identity)
            yield recipe, lock


@contextmanager
def _errors_as_warnings(heading: str, reporter: Reporter) -> Iterator[None]:
    try:
        with machine_errors():
            yield
    except TfrecipeError as error:
        reporter.warn(f"{heading}: {error.message}")


class _Rebuilder:
    """Restores the items of one lock whose keys or hashes are in `wanted`."""

    def __init__(self, lock: Lock, wanted: set[str], context: Context) -> None:
        self.lock, self.wanted, self.context = lock, wanted, context
        self.isolation = Isolation(context)

    def run(self, fetch: bool) -> None:
        if fetch:
            self._fetch()
        plan = make_plan(self.lock, self.isolation, self.context)
        assembly = Assembly(plan, self.context.store)
        for step in plan.steps.values():
            # Unpacking an entry again restores its parts: installed wheels, git trees and image layers.
            if not step.node.build and step.entry.uses & self.wanted - self._downloads():
                self.context.store.mark(DAMAGED, step.entry.key)
                self.wanted.add(step.entry.key)
        names = {name for name, step in plan.steps.items() if step.entry.key in self.wanted}
        if assembly.entry.key in self.wanted:
            names.update(self.lock.environment.components)
        if names:
            options = PlanOptions(only=tuple(sorted(names)), run_needs=False)
            needed = make_plan(self.lock, self.isolation, self.context, options)
            # Open the profile as borrowed, so that an old lock writes no notes into it.
            store, recipe = self.context.store, self.context.recipe_file
            profile = Profile(store, recipe, borrowed=Profile(store, recipe).folder)
            LocalBackend(self.isolation, self.context, profile).run(needed).raise_on_failure()
        if assembly.entry.key in self.wanted:
            assembly.make()
        if self.lock.python and any(e.uses & self.wanted for e in (assembly.entry, *self._entries(plan))):
            for entry in filter(Entry.exists, self._entries(plan)):
                installed_wheels_of(entry, self.lock.python.minor, self.context.store)

    @staticmethod
    def _entries(plan: Plan) -> list[Entry]:
        return [step.entry for step in plan.steps.values()]

    def _downloads(self) -> set[str]:
        return {token for token in self.wanted if len(token) == 64}

    def _fetch(self) -> None:
        context, inputs = self.context, self.isolation.helper_inputs()
        for name, node in self.lock.components.items():
            with suppress(TfrecipeError):
                inputs += () if node.pending else inputs_of(node, context)
                inputs += declared_downloads(name, node, context) if self._downloads() else ()
        for wanted in inputs:
            # The keys and hashes of an image or a git tree are known only by watching its store lookups.
            with context.store.watching() as looked_up:
                if wanted.is_fetched(context.store):
                    continue
            if looked_up & self.wanted:
                with _errors_as_warnings(f"cannot fetch {wanted.name} again", context.reporter):
                    wanted.fetch(context)
