"""Parses the arguments of `tfrecipe remove`, runs it and prints the result."""

from argparse import ArgumentParser, Namespace

from tfrecipe.api.packages import remove
from tfrecipe.cli import stacks
from tfrecipe.cli.progress import reporting

EXAMPLES = """\
tfrecipe remove scipy
"""


def configure(parser: ArgumentParser) -> None:
    text = "optionally a recipe, then packages or components"
    parser.add_argument("words", nargs="+", metavar="RECIPE|NAME", help=text)
    stacks.add_then_lock(parser)


def execute(arguments: Namespace) -> None:
    path, names = stacks.recipe_and_rest(arguments.words)
    with reporting() as reporter:
        result = remove(path, names, arguments.lock, reporter)
    stacks.print_edit(result, arguments.json)
