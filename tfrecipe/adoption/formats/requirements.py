"""Reads pip's requirements files, and the lists that `pip freeze` and `conda list` print."""

import os
import re
from pathlib import Path

from tfrecipe.adoption.declaration import Declaration
from tfrecipe.adoption.formats import conda_spec
from tfrecipe.recipe.requirements import RequirementsReader, logical_lines

# A list of this many packages, nearly all pinned, was printed by a tool.
_FREEZE_LENGTH = 30
_INCLUDE = re.compile(r"(?:-r|--requirement)[\s=]*(.+)")
_CONDA_LINE = re.compile(r"[\w.-]+=[\w.*+!]+=\S+|https?://\S+\.(conda|tar\.bz2)(#\S+)?")
# What people write for NAME==VERSION, and what `pip list` prints.
_LOOSE_PIN = re.compile(r"([\w.-]+)(?:\s*=\s*|\s+\(?)v?(\d[\w.*+]*)\)?")
_NO_STATEMENT = re.compile(r"@EXPLICIT|Package\s+Version|[-\s]+")


def read(declaration: Declaration) -> None:
    """Read a requirements file, with those that it includes."""
    include(declaration, declaration.repository.root / declaration.file, declaration.file)
    mark_if_frozen(declaration)


def mark_if_frozen(declaration: Declaration) -> None:
    """Mark a long list that is nearly all pins as a whole environment."""
    pinned = sum(1 for dependency in declaration.dependencies if dependency.pin)
    declaration.frozen |= pinned >= max(_FREEZE_LENGTH, 0.7 * len(declaration.dependencies))


def include(declaration: Declaration, path: Path, where: str) -> None:
    """Add the lines of a requirements file in the repository, once."""
    repository = declaration.repository
    name = os.path.relpath(path, repository.root)
    if name.startswith("../") or not os.path.isfile(path):
        declaration.decisions.add("omitted", path.name, "this file is not in the repository", where)
    elif name not in declaration.includes:
        declaration.includes.append(name)
        for number, line in logical_lines(repository.text(name)):
            read_line(declaration, line, name, number)


def read_line(declaration: Declaration, line: str, file: str, number: int) -> None:
    """Add one line of a requirements file, or record why it cannot be used."""
    where, path = f"{file}:{number}", declaration.repository.root / file
    line = re.sub(r"^pip3? install\s+", "", " ".join(line.split()))
    if _NO_STATEMENT.fullmatch(line):
        return
    if found := _INCLUDE.fullmatch(line):
        include(declaration, path.parent / found[1].strip("\"'").removeprefix("file:"), where)
    elif _CONDA_LINE.fullmatch(line):
        conda_spec.add(declaration, line, where)
    elif found := _LOOSE_PIN.fullmatch(line):
        declaration.require(f"{found[1]}=={found[2]}", where)
    elif re.match(r"[\w.-]+\s*@\s*file:", line):
        declaration.require(line, where)
    else:
        _read_as_pip(declaration, line, path, number, where)


def _read_as_pip(declaration: Declaration, line: str, path: Path, number: int, where: str) -> None:
    reader = RequirementsReader(declaration.repository.root)
    try:
        reader.read_line(line, path, number)
    except ValueError as error:
        declaration.decisions.add("omitted", line, str(error), where)
        return
    for problem in reader.problems:
        declaration.decisions.add("omitted", "a constraint", problem, where)
    for requirement in reader.requirements.lines:
        declaration.add_line(requirement, where)
        if requirement.hashes:
            reason = "the lock records the hash of each file that it chooses"
            declaration.decisions.add("omitted", "--hash", reason, declaration.file)
    declaration.options = declaration.options.merged_with(reader.options)
