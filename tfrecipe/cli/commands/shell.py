"""Parse the arguments of `tfrecipe shell`, and run it."""

import os
import shutil
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfrecipe.api.environment import enter
from tfrecipe.cli import options
from tfrecipe.cli.exec import exec_or_fail
from tfrecipe.cli.progress import LineReporter
from tfrecipe.environment.shells import INTERACTIVE, startup
from tfrecipe.errors import InputError
from tfrecipe.reporter import Reporter

EXAMPLES = """\
tfrecipe shell lab
"""


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `tfrecipe shell` to its parser."""
    parser.usage = "%(prog)s [RECIPE] [--generation N] [--shell PROGRAM] [-- ARGUMENT ...]"
    options.add_recipe(parser)
    options.add_generation(parser)
    parser.add_argument("--shell", metavar="PROGRAM", help="by default $SHELL, or else bash")


def execute(arguments: Namespace) -> None:
    """Replace this process with a shell in the recipe's environment."""
    wanted = arguments.shell or os.environ.get("SHELL") or "bash"
    if not (program := shutil.which(wanted)):
        raise InputError("no-command", f"cannot find the shell '{wanted}'", "Name another with --shell.")
    kind = os.path.basename(program)
    activates = kind in INTERACTIVE and sys.stdin.isatty() and not arguments.command
    # An interactive shell runs `activate` on startup, which prints the warnings itself.
    active = enter(
        arguments.recipe,
        arguments.generation,
        Reporter() if activates else LineReporter(),
        stay=True,
        check_host=not activates,
    )
    if not activates:
        name = "".join(
            letter if letter.isalnum() or letter in "._+- " else "?" for letter in active.recipe.stem
        )
        exec_or_fail([program, *arguments.command], active.inside | {"PS1": f"({name}) $ "})
    # Pass full paths, because the user's startup files may change directory or name another store.
    activate = ["env", f"TFRECIPE_HOME={active.home}", sys.executable, "-P", "-m", "tfrecipe", "activate"]
    activate += [str(active.recipe), "--shell", kind]
    if arguments.generation is not None:
        activate += ["--generation", str(active.number)]
    words, variables = startup(kind, Path(tempfile.mkdtemp(prefix="tfrecipe-")), activate, active.outside)
    exec_or_fail([program, *words], active.outside | variables)
