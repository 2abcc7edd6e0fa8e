"""Run a command, and turn its errors into a message and an exit status."""

import os
import signal
import sys

from tfrecipe.cli.fast_path import split_command
from tfrecipe.cli.output import print_error
from tfrecipe.cli.parser import parse
from tfrecipe.errors import TfrecipeError, machine_errors

# These commands exit with the status of the user's command, so their own failures need a distinct status.
_WRAPPERS, _WRAPPER_FAILED = ("run", "shell", "debug"), 125
_INTERRUPTED = 130


def dispatch(words: list[str]) -> int:
    """Parse and run a command line, print any error, and return the exit status."""
    wraps = bool(words) and words[0] in _WRAPPERS
    own, command = split_command(words) if wraps else (words, [])
    for name in ("SIGTERM", "SIGHUP"):
        # Under nohup a hang-up is ignored, and must stay so.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            with machine_errors():
                if words[:1] == ["run"]:
                    from tfrecipe.cli.commands.run import split_task

                    own, command = split_task(words)
                _execute(own, command)
        except TfrecipeError as error:
            print_error(error, "--json" in own)
            return _WRAPPER_FAILED if wraps else error.exit_code
        except KeyboardInterrupt:
            hint = "Finished work is kept; run the command again to go on."
            print_error(TfrecipeError("interrupted", "interrupted", hint), "--json" in own)
            return _INTERRUPTED
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Python would complain again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _execute(words: list[str], command: list[str]) -> None:
    arguments = parse(words)
    arguments.command, arguments.typed = command, words
    if arguments.version:
        from importlib.metadata import version

        print(f"tfrecipe {version('tfrecipe')}")
    else:
        arguments.execute(arguments)
