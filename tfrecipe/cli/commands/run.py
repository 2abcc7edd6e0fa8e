"""Parse the arguments of `tfrecipe run`, and run it."""

from argparse import ArgumentParser, Namespace

import attrs

from tfrecipe.api.environment import enter
from tfrecipe.cli import options
from tfrecipe.cli.exec import exec_or_fail
from tfrecipe.cli.progress import LineReporter, RecordingReporter
from tfrecipe.errors import InputError
from tfrecipe.stamps import Recording

EXAMPLES = """\
tfrecipe run lab -- python train.py
"""


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `tfrecipe run` to its parser."""
    parser.usage = "%(prog)s [RECIPE] [--generation N] -- COMMAND [ARGUMENT ...]"
    options.add_recipe(parser)
    options.add_generation(parser)


def execute(arguments: Namespace) -> None:
    """Replace this process with the user's command, in the recipe's environment."""
    if not arguments.command:
        raise InputError(
            "usage", "no command to run was given", "Put it after --: tfrecipe run RECIPE -- python"
        )
    with Recording(arguments.typed) as recording:
        active = enter(
            arguments.recipe, arguments.generation, reporter := RecordingReporter(LineReporter()), stay=True
        )
    if not reporter.warnings:
        recording.keep({"token": active.token, "activation": attrs.asdict(active.activation)})
    exec_or_fail(arguments.command, active.inside)
