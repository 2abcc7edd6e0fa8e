"""Run a command, and turn its errors into a message and an exit status."""

import signal
import sys

from tfrecipe.cli.fast_path import split_command
from tfrecipe.cli.output import print_error
from tfrecipe.cli.parser import parse
from tfrecipe.cli.streams import lost_output, output_error
from tfrecipe.errors import TfrecipeError, machine_errors

# These commands exit with the status of the user's command, so their own failures need a distinct status.
_WRAPPERS, _WRAPPER_FAILED = ("run", "shell", "debug"), 125
_INTERRUPTED = 130
# These commands are run for their effect or their exit status. A script or a bundle on stdout is checked
# where it is written.
_WORKERS = {
    *("init", "set", "add", "remove", "check", "lock", "realize", "fetch", "test", "export"),
    *("rollback", "bundle", "import", "cache", "gc", "verify", "job"),
}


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
        with machine_errors():
            if words[:1] == ["run"]:
                from tfrecipe.cli.commands.run import split_task

                own, command = split_task(words)
            is_answer = _execute(own, command)
        if lost := lost_output():
            if is_answer:
                raise output_error(lost)
            print(f"warning: the work is done, but its report was lost: {lost.strerror}", file=sys.stderr)
    except TfrecipeError as error:
        print_error(error, "--json" in own)
        return _WRAPPER_FAILED if wraps else error.exit_code
    except KeyboardInterrupt:
        hint = "Finished work is kept; run the command again to go on."
        print_error(TfrecipeError("interrupted", "interrupted", hint), "--json" in own)
        return _INTERRUPTED
    finally:
        sys.stdout.flush()
    return 0


def _execute(words: list[str], command: list[str]) -> bool:
    """Run a command, and return whether its stdout is what was asked for, and not only a report of work."""
    try:
        arguments = parse(words)
    except SystemExit:  # argparse has printed the help
        return True
    arguments.command, arguments.typed = command, words
    if arguments.version:
        from importlib.metadata import version

        print(f"tfrecipe {version('tfrecipe')}")
        return True
    arguments.execute(arguments)
    return words[0] not in _WORKERS or arguments.json or getattr(arguments, "dry_run", False)
