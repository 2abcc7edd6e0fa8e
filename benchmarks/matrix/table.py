"""Writes the matrix into the manual."""

import re
from collections.abc import Iterator

from benchmarks.peers import REPOSITORY
from tfrecipe.catalog.family import family, series
from tfrecipe.catalog.loader import load_catalog
from tfrecipe.catalog.matrix import Cell, Matrix
from tfrecipe.catalog.version_ranges import within
from tfrecipe.versions import numbers

PAGE = REPOSITORY / "docs/matrix.md"
_GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)


def render(matrix: Matrix) -> str:
    cells = [cell for group in matrix.cells.values() for cell in group]
    cells.sort(key=lambda cell: (numbers(cell.runs[0].tensorflow), numbers(cell.runs[0].python)))
    every = sorted({series(r) for r in load_catalog().wheel_releases() if within(r, ">=1.4")}, key=numbers)
    wanted = [
        (name, p) for name in every for p, member in family().items() if within(name, member.tensorflow)
    ]
    untouched = [name for name in every if (name, "tensorflow") not in matrix.cells]
    return "\n".join(
        [
            f"{len(matrix.runs)} probes ran, on {sum(pair in matrix.cells for pair in wanted)} of the "
            f"{len(wanted)} pairs of a TensorFlow series and a project. A pair with no row was not measured.",
            f"Series with no probe at all: {', '.join(untouched) or 'none'}.",
            "",
            "| TensorFlow | Python | Project | Worked | Failed | Nearest failure |",
            "|---|---|---|---|---|---|",
            *(f"| {' | '.join(_row(cell))} |" for cell in cells if _is_news(cell)),
            "",
        ]
    )


def _is_news(cell: Cell) -> bool:
    return cell.runs[0].project != "tensorflow" or not cell.working


def _row(cell: Cell) -> Iterator[str]:
    first = cell.runs[0]
    yield from (first.tensorflow, first.python, first.project, ", ".join(cell.working))
    yield ", ".join(run.version for run in cell.runs if run.failed)
    lines = (f"{run.failed}: `{re.sub('[`|]', ' ', run.line)[:100].strip()}`" for _, run in cell.bounds())
    yield "; ".join(dict.fromkeys(lines))


def write(matrix: Matrix) -> None:
    PAGE.write_text(_GENERATED.sub(lambda _: render(matrix), PAGE.read_text()))
