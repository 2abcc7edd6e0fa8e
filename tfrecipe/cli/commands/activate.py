"""Parse the arguments of `tfrecipe activate`, and run it."""

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from tfrecipe.api.environment import enter
from tfrecipe.cli import options
from tfrecipe.cli.output import print_json
from tfrecipe.cli.progress import LineReporter
from tfrecipe.cli.summaries import print_script
from tfrecipe.environment.shells import INTERACTIVE, SHELLS, activation_script
from tfrecipe.environment.variables import changes

EXAMPLES = """\
eval "$(tfrecipe activate lab)"
tfrecipe activate lab | source   # in fish
"""

_HOW = 'Use: eval "$(tfrecipe activate RECIPE)", or in fish: tfrecipe activate RECIPE | source'


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `tfrecipe activate` to its parser."""
    options.add_recipe(parser)
    options.add_generation(parser)
    parser.add_argument("--shell", choices=SHELLS, help="by default the one that runs this command")


def execute(arguments: Namespace) -> None:
    """Print the shell script that activates a generation."""
    reporter = LineReporter()
    # `shell` runs this command too, so warnings for a user entering the environment belong here.
    active = enter(arguments.recipe, arguments.generation, reporter, check_host=True, for_caller=True)
    shell = arguments.shell or _calling_shell()
    script = activation_script(
        shell, active.recipe.stem, active.outside, active.inside, active.profile / "switched"
    )
    if arguments.json:
        variables = changes(active.outside, active.inside)
        print_json({"generation": active.number, "shell": shell, "script": script, "variables": variables})
        return
    print_script(script)
    if sys.stdout.isatty():
        reporter.warn(f"nothing has changed yet. {_HOW}")


def _calling_shell() -> str:
    """Return the name of the parent shell. $SHELL is only a fallback, since it names the login shell."""
    names = [os.path.basename(os.environ.get("SHELL", ""))]
    with suppress(OSError):
        names.insert(0, Path(f"/proc/{os.getppid()}/comm").read_text().strip())
    return next((name for name in names if name in (*INTERACTIVE, "sh")), "sh")
