"""Writes the matrix's data files."""

import json
from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path

import attrs

from benchmarks.matrix import releases
from tfrecipe import catalog
from tfrecipe.catalog.family import series
from tfrecipe.catalog.matrix import Matrix, Run
from tfrecipe.files import write_atomically
from tfrecipe.versions import numbers

CATALOG = Path(catalog.__file__).parent


def write_runs(runs: Iterable[Run]) -> None:
    rows = [
        ", ".join(f"{key} = {json.dumps(text)}" for key, text in attrs.asdict(run).items() if text)
        for run in Matrix(runs).runs
    ]
    lines = [
        "# Written by `python -m benchmarks.matrix`. Each row is a probe that ran: see docs/matrix.md.",
        "format = 1",
        "run = [",
        *(f"    {{ {row} }}," for row in rows),
        "]\n",
    ]
    write_atomically(CATALOG / "matrix.toml", "\n".join(lines).encode())


def write_dates() -> None:
    files = [*releases.files_of("tensorflow"), *releases.files_of("tensorflow-gpu")]
    first_days = {
        file.version: file.uploaded for file in sorted(files, key=lambda f: f.uploaded, reverse=True)
    }
    finals = {
        str(v): day for v, day in sorted(first_days.items()) if not v.is_prerelease and not v.is_postrelease
    }
    until: dict[str, date] = {}
    for release, day in finals.items():
        successors = [
            later
            for version, later in first_days.items()
            if version.release[:2] > numbers(release)[:2]
            and later > day
            and (version.pre or ("rc",))[0] == "rc"
        ]
        if successors:
            until.setdefault(series(release), min(successors) - timedelta(days=1))
    lines = [
        "# Written by `python -m benchmarks.matrix --dates`, from the upload times on PyPI.",
        "\n[released]",
    ]
    lines += [f'"{release}" = {day}' for release, day in finals.items()]
    lines += ["\n[current_until]", *(f'"{name}" = {day}' for name, day in until.items()), ""]
    write_atomically(CATALOG / "release-dates.toml", "\n".join(lines).encode())
