"""Parse the arguments of `tfrecipe init`, and run it."""

import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfrecipe.api.edit.init import copy_shipped, init
from tfrecipe.catalog.loader import catalog_of
from tfrecipe.catalog.routes import route_names
from tfrecipe.cli import stack_options
from tfrecipe.cli.output import print_json
from tfrecipe.cli.progress import LineReporter
from tfrecipe.errors import InputError
from tfrecipe.recipe.stack_spec import parse_stack_spec
from tfrecipe.text import display_path

EXAMPLES = """\
tfrecipe init   # the newest official wheel for this machine
tfrecipe init tensorflow=1.12 --gpu 'GTX 1080'
tfrecipe init tensorflow=1.15 --gpu A100 --route nvidia-tensorflow
tfrecipe init --from tf1.8-cuda9.1
"""


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `tfrecipe init` to its parser."""
    stack_options.add_stack(parser, "NAME=VERSION", "as much as you care about, such as tensorflow=1.12")
    text = "another way to run that TensorFlow's code on these cards, as a refusal offers"
    parser.add_argument("--route", choices=route_names(), help=text)
    parser.add_argument("--from", dest="shipped", metavar="NAME", help="copy a shipped recipe, with its lock")
    parser.add_argument(
        "--name", type=os.path.expanduser, help="the recipe's name in ./recipes, or a path that ends in .toml"
    )
    parser.add_argument("--force", action="store_true", help="overwrite files that exist")


def execute(arguments: Namespace) -> None:
    """Write a new recipe or copy a shipped one, and print the files written."""
    catalog = catalog_of(Path.cwd())
    words = parse_stack_spec(arguments.words, arguments.gpu, arguments.compute, arguments.prebuilt, catalog)
    if arguments.shipped and (words or arguments.route):
        raise InputError("usage", "--from takes no stack", "Copy the recipe first, then use `tfrecipe set`.")
    if arguments.shipped:
        result = copy_shipped(arguments.shipped, arguments.name, arguments.force)
    else:
        result = init(words, arguments.name, arguments.force, catalog, LineReporter(), arguments.route)
    if arguments.json:
        print_json(result)
        return
    for file in result.files:
        print(f"wrote {display_path(file)}")
    for role, version in result.stack.items():
        print(f"  {role} {version}")
    print(f"To build it: tfrecipe realize {shlex.quote(display_path(result.recipe))}")
