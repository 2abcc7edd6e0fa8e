"""Measures the matrix: python -m benchmarks.matrix [RELEASE[/PYTHON][:PROJECT,...] ...]

Without arguments it measures every cell that is still open. Each result is saved at once, so it can be
stopped and started again. It needs uv and unshare on PATH, and about 5 GB.
"""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.version import Version

from benchmarks.matrix import records, releases, search, table
from benchmarks.matrix.environment import Environment, NotInstallableError, project_of
from benchmarks.peers import remove
from tfrecipe.catalog.family import family, series
from tfrecipe.catalog.loader import load_catalog
from tfrecipe.catalog.matrix import Matrix, load_matrix
from tfrecipe.catalog.providers import load_providers
from tfrecipe.catalog.version_ranges import within
from tfrecipe.versions import numbers

# uv installs for no older Python.
PYTHONS = [
    v for row in load_providers().conda if row.role == "python" for v in row.versions if within(v, ">=3.6")
]


class Survey:
    """Runs the probes that are not on record yet."""

    def __init__(self, floors: bool, cpu_minutes: float) -> None:
        self.floors, self.cpu_minutes = floors, cpu_minutes
        self.runs = {(r.tensorflow, r.python, r.project, r.version): r for r in load_matrix().runs}

    def works(self, environment: Environment, project: str, version: str) -> bool | None:
        key = (environment.tensorflow, environment.python, project, version)
        if key not in self.runs:
            if sum(os.times()[:4]) > 60 * self.cpu_minutes:
                sys.exit("the CPU time is used up; the same command goes on from here")
            try:
                run = self.runs[key] = environment.probe(project, version)
            except NotInstallableError as error:
                print(*key, "not installable:", " ".join(str(error).split()), flush=True)
                return None
            records.write_runs(self.runs.values())
            print(f"[{sum(os.times()[:4]):.0f} s]", *key, run.failed or "works", run.line, flush=True)
        return not self.runs[key].failed

    def measure(self, environment: Environment, projects: Sequence[str]) -> None:
        # If the baseline fails, a failure says nothing about the project that was changed.
        if self.works(environment, "tensorflow", environment.tensorflow):
            for project in projects:
                self._measure_cell(environment, project)

    def _measure_cell(self, environment: Environment, project: str) -> None:
        admitted = environment.declared(project)
        files = [
            file for file in releases.installable(project, environment.python) if file.version in admitted
        ]
        versions = list({series(str(file.version)): str(file.version) for file in files}.values())
        current = releases.current_on(environment.day, project, environment.python) or Version("0")
        guess = max(0, sum(numbers(series(v)) <= numbers(series(str(current))) for v in versions) - 1)

        def works(version: str) -> bool | None:
            return self.works(environment, project, version)

        if (known := search.find_working(versions, guess, works)) is not None:
            search.find_bound(versions[known + 1 :], works)
            if self.floors:
                search.find_bound(versions[:known][::-1], works)


def columns(words: Sequence[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each TensorFlow release and Python to measure, with its projects."""
    known = sorted((r for r in load_catalog().wheel_releases() if within(r, ">=1.4")), key=numbers)
    # A series' first release declares the loosest bounds, unless another release is on record already.
    chosen = {series(release): release for release in reversed(known)}
    chosen |= {series(run.tensorflow): run.tensorflow for run in load_matrix().runs}
    for word in words or chosen.values():
        column, _, named = word.partition(":")
        release, _, python = column.partition("/")
        if release not in known or not set(filter(None, named.split(","))) <= family().keys():
            sys.exit(f"{word}: name a release such as {known[-1]}, and projects of catalog/family.toml")
        project = project_of(release)
        pythons = [
            p for p in PYTHONS if any(str(f.version) == release for f in releases.installable(project, p))
        ]
        suiting = [name for name, member in family().items() if within(release, member.tensorflow)]
        for version in [python] if python else dict.fromkeys(pythons[-1:] + pythons[:1]):
            yield release, version, named.split(",") if named else suiting


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.matrix", description=__doc__)
    parser.add_argument("cells", nargs="*", metavar="CELLS", help="such as 2.1.0/3.7:h5py,gast")
    parser.add_argument("--no-floors", action="store_true", help="seek only the newest version that works")
    parser.add_argument(
        "--cpu-minutes", type=float, default=float("inf"), help="stop after this much CPU time"
    )
    parser.add_argument(
        "--pythons", type=Path, metavar="DIR", help="keep the interpreters here for the next run"
    )
    parser.add_argument("--dates", action="store_true", help="only read TensorFlow's release dates again")
    parser.add_argument("--table", action="store_true", help="only write the manual's table again")
    arguments = parser.parse_args()
    if arguments.dates:
        return records.write_dates()
    if arguments.table:
        return table.write(load_matrix())
    if missing := [program for program in ("uv", "unshare") if not shutil.which(program)]:
        parser.error(f"{missing[0]} must be on PATH")
    # Leave through the `finally` below.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped; the same command goes on from here"))
    survey = Survey(not arguments.no_floors, arguments.cpu_minutes)
    folder = Path(tempfile.mkdtemp(prefix="matrix-"))
    try:
        for release, python, projects in columns(arguments.cells):
            (work := folder / "environment").mkdir()
            pythons = (arguments.pythons or folder / "pythons").absolute()
            survey.measure(Environment(release, python, work, pythons), projects)
            remove(work)
    finally:
        remove(folder)
        table.write(Matrix(survey.runs.values()))


if __name__ == "__main__":
    main()
