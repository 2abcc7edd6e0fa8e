"""Reads pip's requirements files."""

import os
import re
from pathlib import Path

from tfrecipe import limits
from tfrecipe.errors import InputError
from tfrecipe.schema.types import PARSERS, PypiSpec
from tfrecipe.text import display_path, read_text


def read_requirements(
    path: Path, including: tuple[str, ...] = (), seen: set[str] | None = None
) -> list[PypiSpec]:
    """Read a requirements file and the files that it includes with -r.

    Raise ValueError, with the file and line, for an invalid requirement or an unsupported option.
    """
    if len(including) == limits.INCLUDE_DEPTH:
        raise ValueError(f"{display_path(path)}: more than {limits.INCLUDE_DEPTH} files include one another")
    if (real := os.path.realpath(path)) in including:
        raise ValueError(f"{display_path(path)} includes itself")
    seen = set() if seen is None else seen
    if real in seen:
        return []
    seen.add(real)
    try:
        lines = read_text(path, "bad-recipe").split("\n")
    except InputError as error:
        raise ValueError(error.message) from error
    specs = []
    continued = ""
    for number, physical in enumerate([*lines, ""], 1):
        continued += re.sub(r"(^|\s)#.*", "", physical).rstrip()
        if continued.endswith("\\"):
            continued = continued[:-1]
            continue
        # The lock pins each file by a hash of its own.
        line, continued = re.sub(r"\s--hash[=\s]\S+", "", continued).strip(), ""
        if included := re.fullmatch(r"(?:-r|--requirement)[=\s]*(.+)", line):
            specs += read_requirements(path.parent / included[1], (*including, real), seen)
        elif line.startswith("-"):
            option = re.split(r"[=\s]", line)[0]
            advice = "the index is the `pypi_url` setting, and a source tree is a component of its own"
            raise ValueError(f"{display_path(path)}:{number}: option {option} is not supported; {advice}")
        elif line:
            try:
                specs.append(PypiSpec(PARSERS[PypiSpec](line)))
            except ValueError as error:
                raise ValueError(f"{display_path(path)}:{number}: {error}") from error
    return specs
