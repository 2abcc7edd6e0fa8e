"""Finds recipes, their projects and their lock files."""

import os
from pathlib import Path

from tfrecipe.errors import InputError
from tfrecipe.stamps import observe
from tfrecipe.text import display_path, format_list, suggestion

_PACKAGE = Path(__file__).resolve().parent.parent
_INSTALLED = _PACKAGE / "shipped"


def shipped_recipes() -> dict[str, Path]:
    """Return the recipes that come with tfrecipe, by name.

    A checkout has them at its top level; a wheel has copies inside the package.
    """
    return _recipes_in(_INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent)


def is_installed_copy(recipe: Path) -> bool:
    """Return whether a path is a shipped recipe inside the installed package."""
    return recipe.is_relative_to(_INSTALLED)


def project_recipes() -> dict[str, Path]:
    """Return the recipes in ./recipes, by name."""
    return _recipes_in(Path.cwd())


def _recipes_in(project: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((project / "recipes").glob("[!.]*.toml"))}


def find_recipe(word: str | os.PathLike[str] | None) -> Path:
    """Find a recipe by its path, its name in ./recipes or its shipped name.

    With None, return the project's only recipe.
    """
    # A file that appeared at one of these paths would take precedence, so the stamp depends on them.
    name = Path(word or "").name.removesuffix(".toml")
    for place in ["recipes"] if word is None else [word, f"recipes/{name}.toml"]:
        observe(place)
    local = project_recipes()
    if word is None:
        if len(local) == 1:
            return next(iter(local.values()))
        found = f"./recipes holds several: {format_list(local)}" if local else "./recipes holds none"
        hint = f"Give a recipe's path or name. Shipped recipes: {format_list(shipped_recipes(), 30)}."
        raise InputError("no-recipe", f"no recipe was named, and {found}", hint)
    path = Path(word)
    named = shipped_recipes() | local
    # A program or a bundle in this directory may have the same name as its recipe.
    if os.path.isfile(path) and os.fspath(word) not in named:
        return path.parent.resolve() / path.name
    if name in named and path.parent in (Path(), Path("recipes")):
        return named[name]
    hint = "Give a path, a name in ./recipes or a shipped recipe's name."
    raise InputError("no-recipe", f"there is no recipe '{word}'{suggestion(name, named)}", hint)


def recipe_argument(recipe: Path) -> str:
    """Return the argument that names a recipe on the command line."""
    return recipe.stem if is_installed_copy(recipe) else display_path(recipe)


def project_of(recipe: Path) -> Path:
    """Return a recipe's project directory. For an installed recipe, that is the current directory."""
    if is_installed_copy(recipe):
        return Path.cwd()
    return recipe.parent.parent if recipe.parent.name == "recipes" else recipe.parent


def lock_path_of(recipe: Path) -> Path:
    """Return where a recipe's lock belongs: in locks/ for a recipe in recipes/, or else beside the recipe."""
    folder = recipe.parent.parent / "locks" if recipe.parent.name == "recipes" else recipe.parent
    return folder / f"{recipe.stem}.lock"
