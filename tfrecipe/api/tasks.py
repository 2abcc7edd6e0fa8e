"""Find a recipe's named tasks, and spell out the scripts that one of them runs."""

import os
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

import attrs

from tfrecipe.api.session import load
from tfrecipe.errors import InputError, TfrecipeError
from tfrecipe.recipe.discovery import project_of, project_recipes, shipped_recipes
from tfrecipe.recipe.model import Recipe
from tfrecipe.recipe.tasks import run_order
from tfrecipe.schema.types import Name, expand_deps
from tfrecipe.stamps import observe
from tfrecipe.text import display_path, suggestion


@attrs.frozen(kw_only=True)
class TaskScript:
    """Holds one task's script, with the folder and the variables that it runs with."""

    name: str
    run: str
    cwd: str
    variables: dict[str, str]


def is_task_of_only_recipe(word: str) -> bool:
    """Return whether a word is meant as a task of the project's only recipe, and not as a recipe.

    A mistyped task counts too, so that the error can suggest the right one.
    """
    own = project_recipes()
    recipes = [*shipped_recipes(), *own]
    if len(own) != 1 or word in recipes or "/" in word or word.endswith(".toml"):
        return False
    may_be_recipe = os.path.isfile(word) or get_close_matches(word, recipes)
    with suppress(*([TfrecipeError] if may_be_recipe else [])):
        tasks = load().tasks
        return word in tasks or bool(tasks and not may_be_recipe)
    return False


def require_task(recipe: Recipe, name: str) -> None:
    """Raise `InputError` unless the recipe has this task."""
    if name not in recipe.tasks:
        message = f"{recipe.name} has no task '{name}'{suggestion(name, recipe.tasks)}"
        hint = "Any other command must come after --, as in: tfrecipe run RECIPE -- python -V"
        raise InputError("usage", message, hint)


def task_scripts(recipe: Recipe, name: str, environment: Path) -> list[TaskScript]:
    """List the scripts that a task runs, with its own last."""
    scripts, deps = [], str(environment / "deps")
    for each in run_order(recipe.tasks, Name(name)):
        task = recipe.tasks[each]
        if task.cwd:
            observe(task.cwd)
        folder = task.cwd or project_of(recipe.path)
        if not folder.is_dir():
            message = f"the task {each} runs in {display_path(folder)}, which is not a folder"
            raise InputError("no-file", message, "Create it, or correct the task's `cwd`.")
        own = {str(variable): expand_deps(value, deps) for variable, value in task.variables.items()}
        scripts.append(TaskScript(name=each, run=task.run, cwd=str(folder), variables={"deps": deps, **own}))
    return scripts


def describe_tasks(recipe: Recipe) -> list[str]:
    """Return a line for each task: its name, and its description or else the start of its script."""
    width = max(map(len, recipe.tasks), default=0)
    return [
        f"{name:<{width}}  "
        + (task.description or task.run.strip() or ", ".join(task.depends_on)).splitlines()[0]
        for name, task in recipe.tasks.items()
    ]
