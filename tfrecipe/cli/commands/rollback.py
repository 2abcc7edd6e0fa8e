"""Parses the arguments of `tfrecipe rollback`, runs it and prints the result."""

from argparse import ArgumentParser, Namespace

from tfrecipe.api.gc import rollback
from tfrecipe.cli import options
from tfrecipe.cli.output import print_json
from tfrecipe.cli.progress import LineReporter

EXAMPLES = """\
tfrecipe rollback lab
tfrecipe rollback lab --generation 3
"""


def configure(parser: ArgumentParser) -> None:
    options.add_recipe(parser)
    text = "switch to this generation, older or newer"
    parser.add_argument("--generation", "--to", type=int, metavar="N", help=text)


def execute(arguments: Namespace) -> None:
    result = rollback(arguments.recipe, arguments.generation, LineReporter())
    if arguments.json:
        print_json(result)
    else:
        print("\n  ".join([f"generation {result.generation} is current", *result.changes]))
