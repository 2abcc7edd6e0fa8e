"""Learn the codes of the errors that tfrecipe prints, since its text output leaves them out.

Run as a program, this is tfrecipe with a last line on stderr for each error's code.
"""

import sys
from contextlib import contextmanager

from tfrecipe.cli import dispatch, main

MARKER = "\0error code: "


@contextmanager
def recording_codes():
    """Yield a list that receives the code of each error as it is printed."""
    codes, print_error = [], dispatch.print_error

    def record(error, as_json):
        codes.append(error.code)
        print_error(error, as_json)

    dispatch.print_error = record
    try:
        yield codes
    finally:
        dispatch.print_error = print_error


if __name__ == "__main__":
    with recording_codes() as codes:
        status = main()
    sys.stderr.write("".join(MARKER + code for code in codes))
    sys.exit(status)
