"""Hands this process over to the user's command, so that signals and the exit status are its own."""

import os
import signal
import sys
from collections.abc import Mapping, Sequence


def execute(command: Sequence[str], variables: Mapping[str, str]) -> Exception:
    """Returns only if it fails, and then with the reason."""
    sys.stdout.flush()
    sys.stderr.flush()
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), variables)
    except (OSError, ValueError) as error:
        return error


def exec_or_fail(command: Sequence[str], variables: Mapping[str, str]) -> None:
    error = execute(command, variables)
    from tfrecipe.errors import InputError

    reason = "it is not in the environment or on PATH" if isinstance(error, FileNotFoundError) else error
    raise InputError("no-command", f"cannot run '{command[0]}': {reason}") from error
