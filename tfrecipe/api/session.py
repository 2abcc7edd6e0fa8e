"""Find a recipe, and open the settings, store and network client that a command needs."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from tfrecipe.config import load_settings
from tfrecipe.errors import machine_errors
from tfrecipe.lockfile.model import Lock
from tfrecipe.net.http import HttpClient
from tfrecipe.net.mirrors import Mirrors
from tfrecipe.net.simple_index import Index
from tfrecipe.recipe.discovery import find_recipe, lock_path_of, project_of
from tfrecipe.recipe.loader import load_recipe
from tfrecipe.recipe.model import Recipe
from tfrecipe.reporter import Reporter
from tfrecipe.schema.types import NodeName
from tfrecipe.sources.base import Caches, Context
from tfrecipe.store.store import Store

RecipeLike = Recipe | str | os.PathLike[str] | None


def load(recipe: RecipeLike = None) -> Recipe:
    """Read and check a recipe, given by path or by name. Without one, the project's only recipe."""
    with machine_errors():
        return recipe if isinstance(recipe, Recipe) else load_recipe(find_recipe(recipe))


@contextmanager
def open_context(recipe: Path, reporter: Reporter | None, **flags: object) -> Iterator[Context]:
    """Yield the `Context` for work on a recipe, and close it afterwards. `flags` override settings."""
    reporter = reporter or Reporter()
    with machine_errors():
        settings = load_settings(project_of(recipe), **flags)
        store, network = Store(settings.home, reporter), HttpClient(settings, reporter)
        mirrors = Mirrors(network)
        try:
            yield Context(
                settings=settings,
                reporter=reporter,
                store=store,
                network=network,
                index=Index(network, store),
                mirrors=mirrors,
                caches=_caches(network, mirrors),
                build_wheel=_build_wheel,
                recipe_file=recipe,
                lock_file=lock_path_of(recipe),
            )
        finally:
            network.close()
            store.roots.close()


def _caches(network: HttpClient, mirrors: Mirrors) -> Caches:
    if not network.settings.caches:
        return Caches()
    from tfrecipe.share.cache import SignedCaches

    return SignedCaches(network, mirrors)


def _build_wheel(lock: Lock, name: NodeName, context: Context) -> Path:
    from tfrecipe.build.single_wheel import build_wheel

    return build_wheel(lock, name, context)


def open_store_context(reporter: Reporter | None) -> AbstractContextManager[Context]:
    """Open an offline `Context` for work on the whole store, with the current project's settings."""
    return open_context(Path.cwd() / "recipes" / "none.toml", reporter, offline=True)
