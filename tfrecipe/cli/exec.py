"""Replace this process with the user's command, which then receives the signals and sets the exit status."""

import os
import signal
import sys
from collections.abc import Mapping, Sequence


def execute(command: Sequence[str], variables: Mapping[str, str]) -> Exception:
    """Replace this process with a command. Return only if that fails, and then return the error."""
    sys.stdout.flush()
    sys.stderr.flush()
    # Python ignores these two signals, and the command would inherit that.
    handlers = {number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGPIPE, signal.SIGXFSZ)}
    try:
        os.execvpe(command[0], list(command), variables)
    except (OSError, ValueError) as error:
        # Otherwise printing the error to a broken pipe would kill this process.
        for number, handler in handlers.items():
            signal.signal(number, handler)
        return error


def exec_or_fail(command: Sequence[str], variables: Mapping[str, str]) -> None:
    """Replace this process with a command, or raise `InputError` if it cannot be started."""
    error = execute(command, variables)
    from tfrecipe.errors import InputError

    reason = "it is not in the environment or on PATH" if isinstance(error, FileNotFoundError) else error
    raise InputError("no-command", f"cannot run '{command[0]}': {reason}") from error
