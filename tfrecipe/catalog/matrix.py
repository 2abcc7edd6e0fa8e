"""Reads the measured matrix, and derives from its runs the bounds on TensorFlow's companions."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

import attrs

from tfrecipe.catalog.family import family, series
from tfrecipe.catalog.model import REFUSE, WARN, Rule
from tfrecipe.catalog.stack import CONDA, NVIDIA_FORK
from tfrecipe.catalog.version_ranges import within
from tfrecipe.schema.types import Name
from tfrecipe.versions import numbers

# Without these, nobody can use the environment. Any other exercise is of a feature that a user may not need.
_VITAL_EXERCISES = ("import tensorflow", "import tf.keras")


@attrs.frozen(kw_only=True)
class Run:
    """Records how one project fared in a real environment. `failed` names the exercise that gave `line`.

    `together` says that the probe was of several projects at once. `chosen` marks the working release
    that is nearest to TensorFlow's time.
    """

    tensorflow: str
    python: str
    project: str
    version: str
    failed: str = ""
    line: str = ""
    together: bool = False
    chosen: bool = False


@attrs.frozen
class Cell:
    """Holds the runs of one project with one TensorFlow release and Python, oldest version first."""

    runs: Sequence[Run]

    @property
    def working(self) -> list[str]:
        """The versions that passed, oldest first."""
        return [run.version for run in self.runs if not run.failed]

    def bounds(self) -> Iterator[tuple[str, Run]]:
        """Yield each bound with the failure that sets it.

        The nearest failure on either side of the working versions stands for all beyond it. Any other failure
        excludes only its own series.
        """
        passed = [index for index, run in enumerate(self.runs) if not run.failed]
        first, last = (passed[0], passed[-1]) if passed else (-2, len(self.runs))
        for index, run in enumerate(self.runs):
            major, minor = numbers(series(run.version))
            if index == first - 1 and series(run.version) == series(self.runs[first].version):
                yield f">={self.runs[first].version}", run
            elif index == first - 1:
                yield f">={major}.{minor + 1}", run
            elif index == last + 1:
                yield f"<{major}.{minor}", run
            elif run.failed and first < index < last:
                yield f"!={major}.{minor}", run


class Matrix:
    """Groups runs into cells. What was measured with one release is taken to hold for its whole series.

    `empty` has each TensorFlow release, Python and project for which no release could be installed.
    """

    def __init__(self, runs: Iterable[Run], empty: Iterable[Sequence[str]] = ()) -> None:
        self.empty = {tuple(cell) for cell in empty}
        self.runs = sorted(
            runs, key=lambda r: (numbers(r.tensorflow), numbers(r.python), r.project, numbers(r.version))
        )
        grouped: defaultdict[tuple[str, str], dict[tuple[str, str], list[Run]]] = defaultdict(dict)
        for run in self.runs:
            cells = grouped[series(run.tensorflow), run.project]
            cells.setdefault((run.tensorflow, run.python), []).append(run)
        self.cells: Mapping[tuple[str, str], list[Cell]] = {
            key: list(map(Cell, cells.values())) for key, cells in grouped.items()
        }

    def newest_working(self, tensorflow: str, project: str) -> str | None:
        """Return the newest version of a project that worked with a TensorFlow series, if any did."""
        cells = self.cells.get((series(tensorflow), project), ())
        return max((version for cell in cells for version in cell.working), key=numbers, default=None)

    def choice(self, tensorflow: str, project: str) -> str | None:
        """Return the version of a project that suits a TensorFlow series best, if any worked."""
        cells = self.cells.get((series(tensorflow), project), ())
        chosen = (run.version for cell in cells for run in cell.runs if run.chosen)
        return max(chosen, key=numbers, default=None) or self.newest_working(tensorflow, project)

    def rules(self) -> Iterator[Rule]:
        """Yield a rule for each bound. The rules about one project share the name `measured-PROJECT`."""
        for (name, project), cells in self.cells.items():
            if project == "tensorflow":
                continue
            bounds = {needs: run for cell in cells for needs, run in cell.bounds()}
            rules = [_rule(needs, run, cells) for needs, run in bounds.items()]
            if any(cell.working for cell in cells):
                yield from rules
            else:
                # A warning for each series would repeat this one, and advise a release that fails too.
                yield from (rule for rule in rules if rule.level == REFUSE)
                yield _nothing_works(cells[-1].runs, self._until_next_measured(name, project))
        for (name, project), python in {
            (series(t), p): python for t, python, p in sorted(self.empty)
        }.items():
            if (name, project) not in self.cells:
                yield _nothing_installs(name, python, project)

    def _until_next_measured(self, name: str, project: str) -> str:
        """Return the span from a TensorFlow series to the next one that has runs of a project."""
        later = (other for other, each in self.cells if each == project and numbers(other) > numbers(name))
        end = min(later, key=numbers, default=None)
        return f">={name},<{end}" if end else f">={name}"


def _nothing_works(runs: Sequence[Run], tensorflow: str) -> Rule:
    last = runs[-1]
    return Rule(
        name=Name(f"measured-{last.project}"),
        level=WARN,
        cases=({"tensorflow": tensorflow, last.project: ">=0"},),
        reason=f"no release that was tried worked with tensorflow {last.tensorflow} "
        f"({', '.join(run.version for run in runs)}); "
        f'with the last, "{last.failed}" failed with {last.line}',
        fix=f"Choose a TensorFlow that {last.project} works with: docs/matrix.md lists them.",
        source=f"Measured on the CPU with tensorflow {last.tensorflow} and Python {last.python}",
        inferred="its other releases, other Pythons, and each later TensorFlow that it was not tried with",
    )


def _nothing_installs(tensorflow: str, python: str, project: str) -> Rule:
    # A solver still finds a much later release, because those often declare no bound on TensorFlow.
    return Rule(
        name=Name(f"measured-{project}"),
        level=WARN,
        cases=({"tensorflow": tensorflow, project: ">=0"},),
        reason=f"no release from the time of tensorflow {tensorflow} could be installed beside it on Python "
        f"{python}, so none is known to work",
        fix=f"Choose a TensorFlow that {project} works with: docs/matrix.md lists them.",
        source=f"Tried with tensorflow {tensorflow} and Python {python}",
        inferred="other Pythons",
    )


def _rule(needs: str, run: Run, cells: Iterable[Cell]) -> Rule:
    # Where a version past the bound worked with another release or Python, the bound does not apply there.
    exempt = [
        {"tensorflow": cell.runs[0].tensorflow, "python": cell.runs[0].python}
        for cell in cells
        if not all(within(version, needs) for version in cell.working)
    ]
    return Rule(
        name=Name(f"measured-{run.project}"),
        level=REFUSE if run.failed in _VITAL_EXERCISES else WARN,
        # conda-forge and NVIDIA compile TensorFlow against their own libraries, and declare the bounds.
        unless=(CONDA, NVIDIA_FORK) if family()[run.project].library else (),
        limits=run.project,
        cases=(*exempt, {"tensorflow": series(run.tensorflow), "needs": needs}),
        reason=f'with {run.project} {run.version}, "{run.failed}" failed with {run.line}',
        fix=f"Choose {run.project} {{needs}}, or unpin it and run `tfrecipe lock --upgrade {run.project}`.",
        source=f"Measured on the CPU with tensorflow {run.tensorflow} and Python {run.python}",
        inferred="the other releases of that series, other Pythons, and versions further past the bound",
    )


@cache
def load_matrix() -> Matrix:
    """Load the shipped runs."""
    # As TOML, these thousands of rows would take longer to parse than all the rest of `check`.
    data = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return Matrix((Run(**row) for row in data["runs"]), data["empty"])
