"""Answer `realize` and `run` from a stamp, before any slow module is imported."""

import sys

from tfrecipe.stamps import Stamp, find_stamp


def split_command(words: list[str]) -> tuple[list[str], list[str]]:
    """Split a command line at `--` into tfrecipe's own arguments and the user's command."""
    at = words.index("--") if "--" in words else len(words)
    return words[:at], words[at + 1 :]


def answered_by_stamp(words: list[str]) -> bool:
    """Replay a `realize` or start a `run` from a valid stamp, and return whether the work is done.

    Anything unusual is left to the full command, which knows how to report it.
    """
    own, command = split_command(words)
    if words[:1] == ["realize"] and (stamp := find_stamp(words)) and stamp.is_valid():
        _replay_output(stamp)
        return True
    if words[:1] == ["run"] and command and (stamp := find_stamp(own)):
        _run(stamp, command)
    elif words[:1] == ["run"]:
        from tfrecipe.cli.tasks import positions_of_names, stamp_name, task_arguments

        for at in positions_of_names(words):
            if stamp := find_stamp(stamp_name(words[: at + 1])):
                _run(stamp, task_arguments(words[at + 1 :]))
    return False


def _replay_output(stamp: Stamp) -> None:
    for stream, part in ((sys.stderr, "err"), (sys.stdout, "out")):
        stream.buffer.write(str(stamp.answer[part]).encode(stream.encoding, "backslashreplace"))
        stream.flush()


def _run(stamp: Stamp, command: list[str]) -> None:
    from pathlib import Path

    from tfrecipe.cli.exec import execute
    from tfrecipe.environment.host_driver import NOTICE
    from tfrecipe.environment.variables import applied, own_variables, uses_stub
    from tfrecipe.store.roots import LiveRoots

    # Add the GC root before validating the stamp, or `gc` could remove the generation in between.
    roots, activation = LiveRoots(Path(stamp.home)), stamp.answer["activation"]
    assert isinstance(activation, dict)
    roots.add_generation(str(stamp.answer["token"]))
    if not stamp.is_valid():
        roots.close()
        return
    inside = applied(own_variables(), **activation)
    if uses_stub(activation["stub"], inside):
        print(f"note: {NOTICE}", file=sys.stderr)
    roots.hand_over()
    if isinstance(scripts := stamp.answer.get("scripts"), list):
        from tfrecipe.cli.exec import exec_or_fail
        from tfrecipe.cli.tasks import prepare_task

        # A task has no way back to the full command, which would repeat the scripts that it depends on.
        exec_or_fail(*prepare_task(scripts, command, inside))
    execute(command, inside)
