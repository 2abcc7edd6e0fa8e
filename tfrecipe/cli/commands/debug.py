"""Parse the arguments of `tfrecipe debug`, and run it."""

import os
import sys
from argparse import ArgumentParser, Namespace

from tfrecipe.api.environment import failed_build_command
from tfrecipe.cli import options
from tfrecipe.cli.exec import exec_or_fail

EXAMPLES = """\
tfrecipe debug lab tensorflow
tfrecipe debug lab tensorflow -- nvcc --version
"""


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `tfrecipe debug` to its parser."""
    parser.usage = "%(prog)s [RECIPE] NAME [-- COMMAND [ARGUMENT ...]]"
    options.add_recipe(parser)
    parser.add_argument("name", metavar="NAME", help="the component whose build failed")


def execute(arguments: Namespace) -> None:
    """Replace this process with a shell, or the given command, in the failed build's sandbox."""
    job = failed_build_command(arguments.recipe, arguments.name)
    if not arguments.command:
        print(
            'This is the failed build as it was left. To run it again: bash -euo pipefail "$script"',
            file=sys.stderr,
        )
    os.chdir(job.folder)
    terminal = {"TERM": os.environ.get("TERM", "dumb"), "PS1": rf"({arguments.name}) \W$ "}
    exec_or_fail([*job.launcher, *(arguments.command or ["bash", "--norc"])], job.variables | terminal)
