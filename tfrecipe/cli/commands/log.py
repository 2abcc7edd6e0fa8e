"""Parse the arguments of `tfrecipe log`, and run it."""

import shutil
import sys
from argparse import ArgumentParser, Namespace

from tfrecipe.api.environment import build_log_path
from tfrecipe.cli import options
from tfrecipe.cli.output import print_json

EXAMPLES = """\
tfrecipe log lab tensorflow
"""


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `tfrecipe log` to its parser."""
    options.add_recipe(parser)
    parser.add_argument("name", metavar="NAME", help="the component that was built")


def execute(arguments: Namespace) -> None:
    """Print the log of a component's last build."""
    log = build_log_path(arguments.recipe, arguments.name)
    if arguments.json:
        print_json({"path": log, "text": log.read_text(errors="replace")})
        return
    with log.open("rb") as file:
        shutil.copyfileobj(file, sys.stdout.buffer)
