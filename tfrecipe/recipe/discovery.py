"""Where recipes and their locks are."""

import os
from pathlib import Path

from tfrecipe.errors import InputError
from tfrecipe.stamps import observe
from tfrecipe.text import display_path, format_list, suggestion

_PACKAGE = Path(__file__).resolve().parent.parent
_INSTALLED = _PACKAGE / "shipped"


def shipped_recipes() -> dict[str, Path]:
    """A checkout has them at its top level; a wheel has copies inside the package."""
    return _recipes_in(_INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent)


def is_installed_copy(recipe: Path) -> bool:
    return recipe.is_relative_to(_INSTALLED)


def project_recipes() -> dict[str, Path]:
    return _recipes_in(Path.cwd())


def _recipes_in(project: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((project / "recipes").glob("[!.]*.toml"))}


def find_recipe(word: str | os.PathLike[str] | None) -> Path:
    """A path, a name in ./recipes, a shipped recipe's name, or with None the project's only recipe."""
    # Each of these would come first, if it appeared.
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
    # A program or a bundle may well be called as its recipe is.
    if os.path.isfile(path) and os.fspath(word) not in named:
        return path.parent.resolve() / path.name
    if name in named and path.parent in (Path(), Path("recipes")):
        return named[name]
    hint = "Give a path, a name in ./recipes or a shipped recipe's name."
    raise InputError("no-recipe", f"there is no recipe '{word}'{suggestion(name, named)}", hint)


def word_for(recipe: Path) -> str:
    """How to name a recipe on the command line."""
    return recipe.stem if is_installed_copy(recipe) else display_path(recipe)


def project_of(recipe: Path) -> Path:
    if is_installed_copy(recipe):
        return Path.cwd()
    return recipe.parent.parent if recipe.parent.name == "recipes" else recipe.parent


def lock_path_of(recipe: Path) -> Path:
    folder = recipe.parent.parent / "locks" if recipe.parent.name == "recipes" else recipe.parent
    return folder / f"{recipe.stem}.lock"
