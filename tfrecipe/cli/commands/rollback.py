"""Parse the arguments of `tfrecipe rollback`, and run it."""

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
    """Add the arguments of `tfrecipe rollback` to its parser."""
    options.add_recipe(parser)
    text = "switch to this generation, older or newer"
    parser.add_argument("--generation", "--to", type=int, metavar="N", help=text)


def execute(arguments: Namespace) -> None:
    """Switch to another generation, and print how it differs."""
    result = rollback(arguments.recipe, arguments.generation, LineReporter())
    if arguments.json:
        print_json(result)
    else:
        print("\n  ".join([f"generation {result.generation} is current", *result.changes]))
