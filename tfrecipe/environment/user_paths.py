"""Turn the paths in a recipe's `[environment]` into ones that mean the same in every working directory."""

import os
from pathlib import Path

import attrs

from tfrecipe.lockfile.model import Environment
from tfrecipe.recipe.search_folders import is_relative_folder
from tfrecipe.reporter import Reporter
from tfrecipe.schema.types import expand_deps
from tfrecipe.stamps import observe
from tfrecipe.store.placeholder import require_searchable


def with_absolute_folders(asked: Environment, recipe: Path, deps: Path, reporter: Reporter) -> Environment:
    """Resolve `prepend` against the recipe's folder, and warn of values that cannot mean what they seem."""
    for name, value in asked.variables.items():
        if value.startswith(("../", "~/")):
            reporter.warn(
                f"environment.variables.{name} is set to {value!r} as written, which is relative neither "
                "to the recipe nor to your home. Give an absolute path, or $deps/NAME."
            )

    def absolute(name: str, entry: str) -> str:
        if entry.startswith("~") or is_relative_folder(name, entry, recipe.parent):
            folder = found = os.path.normpath(recipe.parent / os.path.expanduser(entry))
            require_searchable(folder, "Move the folder, or make it a component and use $deps/NAME.")
        elif entry.startswith("$"):
            folder, found = entry, expand_deps(entry, str(deps))
        else:
            return entry
        observe(found)
        if not os.path.exists(found):
            reporter.warn(
                f"environment.prepend.{name} has {entry!r}, but there is no {found}. A relative folder is "
                "relative to the recipe, and only ~ and $deps/NAME are expanded."
            )
        return folder

    prepend = {
        name: tuple(":".join(absolute(name, entry) for entry in value.split(":")) for value in values)
        for name, values in asked.prepend.items()
    }
    return attrs.evolve(asked, prepend=prepend)
