"""Parse the arguments of `tfrecipe run`, and run it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import attrs

from tfrecipe.api.environment import enter
from tfrecipe.api.session import load
from tfrecipe.api.tasks import describe_tasks, is_task_of_only_recipe, require_task, task_scripts
from tfrecipe.cli import options
from tfrecipe.cli.exec import exec_or_fail
from tfrecipe.cli.fast_path import split_command
from tfrecipe.cli.progress import LineReporter, RecordingReporter
from tfrecipe.cli.tasks import positions_of_names, prepare_task, stamp_name, task_arguments
from tfrecipe.errors import InputError
from tfrecipe.stamps import Recording

EXAMPLES = """\
tfrecipe run lab -- python train.py
tfrecipe run lab train --epochs 3
"""


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `tfrecipe run` to its parser."""
    parser.usage = (
        "%(prog)s [RECIPE] [--generation N] -- COMMAND [ARGUMENT ...]\n"
        "       %(prog)s [RECIPE] [--generation N] TASK [ARGUMENT ...]"
    )
    options.add_recipe(parser)
    text = "one of the recipe's [tasks]; all that follows is passed to it"
    parser.add_argument("task", nargs="?", metavar="TASK", help=text)
    options.add_generation(parser)


def split_task(words: list[str]) -> tuple[list[str], list[str]]:
    """Split `run`'s command line after the task's name, or else at `--`."""
    for count, at in enumerate(positions_of_names(words)):
        if count or is_task_of_only_recipe(words[at]):
            return words[: at + 1], task_arguments(words[at + 1 :])
    return split_command(words)


def execute(arguments: Namespace) -> None:
    """Replace this process with the user's command or task, in the recipe's environment."""
    recipe, task = arguments.recipe, arguments.task
    if recipe and not task and is_task_of_only_recipe(recipe):
        recipe, task = None, recipe
    if not task and not arguments.command:
        raise _nothing_to_run(recipe)
    with Recording(stamp_name(arguments.typed) if task else arguments.typed) as recording:
        loaded = load(recipe) if task else None
        if loaded:
            require_task(loaded, task)
        active = enter(recipe, arguments.generation, reporter := RecordingReporter(LineReporter()), stay=True)
        environment = Path(active.activation.variables["TFRECIPE_ENV"])
        scripts = loaded and [attrs.asdict(script) for script in task_scripts(loaded, task, environment)]
    if not reporter.warnings:
        recording.keep(
            {"token": active.token, "activation": attrs.asdict(active.activation), "scripts": scripts}
        )
    if scripts:
        exec_or_fail(*prepare_task(scripts, arguments.command, active.inside))
    exec_or_fail(arguments.command, active.inside)


def _nothing_to_run(recipe: str | None) -> InputError:
    hint = "Put it after --: tfrecipe run RECIPE -- python"
    if tasks := describe_tasks(load(recipe)):
        hint = "\n  ".join([f"{hint}\nOr name a task:", *tasks])
    return InputError("usage", "no command to run was given", hint)
