"""Parse the arguments of `tfrecipe log`, and run it."""

import json
import shutil
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfrecipe.api.environment import build_log_path
from tfrecipe.cli import options
from tfrecipe.files import CHUNK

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
        _print_as_json(log)
        return
    with log.open("rb") as file:
        shutil.copyfileobj(file, sys.stdout.buffer)


def _print_as_json(log: Path) -> None:
    """Print the object with `path` and `text` block by block, since a log may be larger than memory."""
    with log.open(errors="replace") as file:
        print(f'{{\n  "path": {json.dumps(str(log))},\n  "text": "', end="")
        while block := file.read(CHUNK):
            print(json.dumps(block)[1:-1], end="")
        print('"\n}')
