"""Parses the arguments of `tfrecipe log`, runs it and prints the result."""

import shutil
import sys
from argparse import ArgumentParser, Namespace

from tfrecipe.api.environment import log_of
from tfrecipe.cli import options
from tfrecipe.cli.output import print_json

EXAMPLES = """\
tfrecipe log lab tensorflow
"""


def configure(parser: ArgumentParser) -> None:
    options.add_recipe(parser)
    parser.add_argument("name", metavar="NAME", help="the component that was built")


def execute(arguments: Namespace) -> None:
    log = log_of(arguments.recipe, arguments.name)
    if arguments.json:
        print_json({"path": log, "text": log.read_text(errors="replace")})
        return
    with log.open("rb") as file:
        shutil.copyfileobj(file, sys.stdout.buffer)
