"""Pick, from the output of a failed build, the line that says what went wrong first."""

import re
from functools import cache

from tfrecipe.catalog import read_data
from tfrecipe.diagnose.logs.reader import without_codes

_QUOTED = 1000


@cache
def _pattern(name: str) -> re.Pattern[str]:
    listed = read_data("build-errors")[name]
    return re.compile(listed if isinstance(listed, str) else "|".join(listed))


class FirstError:
    """Reads a build's output line by line, since the error may lie far before the end that is kept.

    Under Bazel, only the output of the first failure counts: actions that succeed print alarming lines too.
    """

    def __init__(self) -> None:
        self._cause: str | None = None
        self._report: str | None = None
        self._under_bazel = False
        self._settled = False

    @property
    def line(self) -> str | None:
        """Return the first error so far, or None if no line looked like an error."""
        found = self._cause or self._report
        return found and found.strip()[:_QUOTED]

    def read(self, line: str) -> None:
        """Take the next line of output into account."""
        if self._settled:
            return
        if "\x1b" in line:
            line = without_codes(line.encode()).decode()
        is_report, is_progress = _pattern("report").match(line), _pattern("progress").match(line)
        if not (is_report or is_progress):
            if not self._cause and _is_cause(line):
                self._cause = line
        elif self._report:
            self._settled = True
        else:
            self._under_bazel |= bool(_pattern("bazel").match(line))
            if self._under_bazel:  # what came before this message stopped nothing
                self._cause = None
            if is_report:
                self._report = line


def _is_cause(line: str) -> bool:
    return bool(_pattern("causes").search(line)) and not _pattern("not_causes").search(line)
