"""Parses the arguments of `tfrecipe job`, runs it and prints the result."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfrecipe.api.job import run_job_spec
from tfrecipe.cli.output import print_json
from tfrecipe.cli.progress import reporting

EXAMPLES = ""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="the job's folder in the store")


def execute(arguments: Namespace) -> None:
    with reporting() as reporter:
        outcome = run_job_spec(arguments.folder, reporter)
    if arguments.json:
        print_json(outcome)
