"""Parses the arguments of `tfrecipe debug`, runs it and prints the result."""

import os
import sys
from argparse import ArgumentParser, Namespace

from tfrecipe.api.environment import failed_job
from tfrecipe.cli import options
from tfrecipe.cli.exec import exec_or_fail

EXAMPLES = """\
tfrecipe debug lab tensorflow
tfrecipe debug lab tensorflow -- nvcc --version
"""


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [RECIPE] NAME [-- COMMAND [ARGUMENT ...]]"
    options.add_recipe(parser)
    parser.add_argument("name", metavar="NAME", help="the component whose build failed")


def execute(arguments: Namespace) -> None:
    job = failed_job(arguments.recipe, arguments.name)
    if not arguments.command:
        print(
            'This is the failed build as it was left. To run it again: bash -euo pipefail "$script"',
            file=sys.stderr,
        )
    os.chdir(job.folder)
    terminal = {"TERM": os.environ.get("TERM", "dumb"), "PS1": rf"({arguments.name}) \W$ "}
    exec_or_fail([*job.launcher, *(arguments.command or ["bash", "--norc"])], job.variables | terminal)
