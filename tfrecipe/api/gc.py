"""Implement `tfrecipe list`, `rollback` and `gc`. None of them needs the network."""

from pathlib import Path

import attrs

from tfrecipe.api.environment import select_generation
from tfrecipe.api.session import open_context, open_store_context
from tfrecipe.build.workspace import builds_folder
from tfrecipe.environment.generations import Generations, kept_lock
from tfrecipe.errors import InputError
from tfrecipe.lockfile.diff import changes
from tfrecipe.machine import require_linux
from tfrecipe.maintenance.gc import Collection, Limits, collect
from tfrecipe.maintenance.listing import Listing, listing
from tfrecipe.recipe.discovery import find_recipe
from tfrecipe.reporter import Reporter
from tfrecipe.sources.base import Context
from tfrecipe.store.profile import Profile


@attrs.frozen(kw_only=True)
class Rollback:
    """Describes a switch of generation. `changes` lists how the two generations' locks differ."""

    generation: int
    previous: int | None
    environment: Path
    changes: list[str]


def list_generations(recipe: str | None) -> Listing:
    """List this user's generations of a recipe, or of all recipes if none is named."""
    require_linux()
    path = find_recipe(recipe) if recipe else None
    with open_context(path, None, offline=True) if path else open_store_context(None) as context:
        return listing(context.store, _build_folders(context), path and Profile(context.store, path).folder)


def rollback(recipe: str | None, number: int | None, reporter: Reporter) -> Rollback:
    """Make another generation current, by default the last earlier one that passed its tests."""
    require_linux()
    path = find_recipe(recipe)
    with open_context(path, reporter, offline=True) as context:
        generations = Generations(Profile(context.store, path))
        with generations.changing():
            previous = generations.current()
            if number is None:
                earlier = [other for other in generations.numbers() if other < (previous or 0)]
                number = max(filter(generations.was_current, earlier), default=None)
            if number is None:
                message = f"{path.stem} has no earlier generation to go back to"
                raise InputError("no-generation", message, "`tfrecipe list` shows those that are kept.")
            generation = generations.get(select_generation(generations, number, context))
            old = kept_lock(generations.get(previous), context.store) if previous else None
            new = kept_lock(generation, context.store)
            generations.switch_to(number)
        return Rollback(
            generation=number,
            previous=previous,
            environment=generation.environment,
            changes=changes(old, new) if old and new else [],
        )


def gc(limits: Limits, dry_run: bool, reporter: Reporter) -> Collection:
    """Remove the store's garbage and whatever else `limits` allows, or only list it in a dry run."""
    require_linux()
    with open_store_context(reporter) as context:
        return collect(context.store, _build_folders(context), limits, dry_run)


def _build_folders(context: Context) -> list[Path]:
    return [builds_folder(context)]
