"""Define the arguments and output that `init`, `set`, `add`, `remove` and `check` share."""

import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from tfrecipe.catalog.loader import catalog_of
from tfrecipe.cli.output import print_json
from tfrecipe.errors import InputError
from tfrecipe.recipe.discovery import find_recipe, project_of, project_recipes, shipped_recipes
from tfrecipe.recipe.stack_spec import StackSpec, is_spec, parse_stack_spec
from tfrecipe.text import display_path

if TYPE_CHECKING:
    from tfrecipe.api.edit.transaction import EditResult


def add_stack(parser: ArgumentParser, metavar: str, text: str) -> None:
    """Add the arguments that describe a stack: NAME=VERSION words, GPUs and the origin of TensorFlow."""
    parser.add_argument("words", nargs="*", metavar=metavar, help=text)
    parser.add_argument("--gpu", action="append", default=[], metavar="NAME", help="a card; repeatable")
    text = "compute capabilities, as 3.7,6.1"
    parser.add_argument("--compute", action="append", default=[], metavar="LIST", help=text)
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--prebuilt", action="store_const", const=True, help="TensorFlow's official wheel")
    text = "TensorFlow built from source"
    origin.add_argument("--from-source", action="store_const", const=False, dest="prebuilt", help=text)


def add_then_lock(parser: ArgumentParser) -> None:
    """Add `--lock`, which locks the recipe as part of the edit."""
    parser.add_argument("--lock", action="store_true", help="lock too, and change nothing if that fails")


def parse_stack(arguments: Namespace) -> tuple[str | None, StackSpec]:
    """Split the parsed arguments into the recipe, if one is named, and the stack."""
    texts = [text for text in arguments.words if is_spec(text) and not os.path.isfile(text)]
    others = [text for text in arguments.words if text not in texts]
    if len(others) > 1:
        raise InputError("usage", f"'{others[1]}' is not a name with a version", "Write it as cuda=9.1.")
    project = project_of(find_recipe(others[0])) if others else Path.cwd()
    words = parse_stack_spec(texts, arguments.gpu, arguments.compute, arguments.prebuilt, catalog_of(project))
    return next(iter(others), None), words


def split_recipe_argument(words: list[str]) -> tuple[Path, list[str]]:
    """Split the arguments into a recipe's path and package names.

    The first word is the recipe if it ends in .toml, or if it names a recipe and more words follow.
    """
    first = words[0]
    is_recipe = first.endswith(".toml") or (len(words) > 1 and first in project_recipes() | shipped_recipes())
    if is_recipe and len(words) == 1:
        raise InputError("usage", "no package was named")
    return (find_recipe(first), words[1:]) if is_recipe else (find_recipe(None), words)


def print_edit(result: "EditResult", as_json: bool) -> None:
    """Print an edit's changes to the recipe, and to the lock if it was locked too."""
    if as_json:
        print_json(result)
        return
    print(
        "\n  ".join(
            [
                f"{display_path(result.recipe)}: {'updated' if result.changed else 'unchanged'}",
                *result.changes,
            ]
        )
    )
    if result.lock:
        print("\n  ".join([f"{display_path(result.lock.path)}: {result.lock.status}", *result.lock.changes]))
    elif result.changed:
        print(f"To pin it: tfrecipe lock {shlex.quote(display_path(result.recipe))}")
