"""Format and print the lines that several commands share."""

import sys
from collections.abc import Sequence

from tfrecipe.api.results import Fetch
from tfrecipe.cli.streams import lost_output, output_error
from tfrecipe.environment.test_runner import TestResult
from tfrecipe.text import human_size, pluralize


def total_of(files: Sequence[Fetch], more_to_come: bool = False) -> str:
    """Return the number and size of files, and say so where the size is only a lower bound."""
    unknown = sum(file.size is None for file in files)
    size = human_size(sum(file.size or 0 for file in files))
    total = f"{pluralize(len(files), 'file')}, {'at least ' if unknown or more_to_come else ''}{size}"
    return total + (f" ({unknown} of unknown size)" if unknown else "")


def print_tests(results: Sequence[TestResult]) -> None:
    """Print a line with each test's status."""
    for result in results:
        print(f"test {result.name}: {result.status}" + (f" ({result.reason})" if result.reason else ""))


def print_script(text: str) -> None:
    """Write text to stdout as UTF-8 in any locale, since a program will read it. Raise if it is lost."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    if lost := lost_output():
        raise output_error(lost)
