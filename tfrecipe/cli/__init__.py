"""The command line: the only code that prints or exits."""

import os
import sys

from tfrecipe.cli.fast_path import answered_by_stamp


def main(argv: list[str] | None = None) -> int:
    if argv is None and os.name == "posix" and sys.getfilesystemencoding() != "utf-8":
        # Or a name with an accent would mean another file, and hash otherwise, in each locale.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    words = list(sys.argv[1:] if argv is None else argv)
    if answered_by_stamp(words):
        return 0
    if argv is None:
        _start_quickly()
    from tfrecipe.cli.dispatch import dispatch

    return dispatch(words)


def _start_quickly() -> None:
    """These touch the whole process, so they are only for one that is ours."""
    import atexit
    import gc

    # Importing makes no garbage, and at exit none is worth looking for.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # httpx loads its own command line, with click and rich, unless that fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
