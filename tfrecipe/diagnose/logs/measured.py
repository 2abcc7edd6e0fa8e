"""Turn the failing lines of the measured matrix into diagnoses."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from tfrecipe.catalog.family import series
from tfrecipe.catalog.matrix import Matrix, Run

# Any program can raise "'str' object has no attribute 'decode'". A line counts only if it names the family.
_TELLING = re.compile(r"tensorflow|keras|gast|protobuf", re.IGNORECASE)
# A package that is simply not installed gives the same line as one that does not fit.
_ABSENT = re.compile(r"No module named '\w+'")
# A line is cut where its paths, its advice or the signs of a pattern begin.
_TAIL = re.compile(r" \(.*|(?<=\d)\. [A-Z].*|[*{}$^].*")
_VERSION = re.compile(r"\d+(\.\d+)+")


def measured_diagnoses(matrix: Matrix) -> Iterator[dict[str, Any]]:
    """Yield a [[diagnosis]] table for each failing line that only one project was seen to cause."""
    by_line: defaultdict[str, list[Run]] = defaultdict(list)
    for run in matrix.runs:
        line = _VERSION.sub("*", _TAIL.sub("", run.line.partition(": ")[2])).strip(" *")
        if _TELLING.search(line) and not _ABSENT.search(line):
            by_line[line].append(run)
    for line, runs in by_line.items():
        project = runs[0].project
        if project == "tensorflow" or any(run.project != project for run in runs):
            continue
        newest = {series(run.tensorflow): matrix.newest_working(run.tensorflow, project) for run in runs}
        working = "; ".join(f"{version} with {name}" for name, version in newest.items() if version)
        yield {
            "code": "companion-mismatch",
            "lines": [line],
            # Other code can give the same line, so the traceback must pass through the project.
            "with": [f"File *-packages/{project.replace('-', '_')}/*, line "],
            "cause": f"{project} is probably not from TensorFlow's time: {project} {runs[0].version} "
            f"gave this line with TensorFlow {runs[0].tensorflow}.",
            "fix": f"Drop any pin on it, and run `tfrecipe lock --upgrade {project}`."
            + (f" The newest that worked: {working}." if working else ""),
        }
