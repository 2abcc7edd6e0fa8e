"""Holds a solution to the hashes that a requirements file lists with --hash."""

from collections.abc import Iterable, Mapping

from packaging.requirements import Requirement

from tfrecipe.errors import FetchError
from tfrecipe.lockfile.pins import PypiFile
from tfrecipe.prefix.python import TargetPython
from tfrecipe.recipe.requirement_line import RequirementLine, Requirements

# By project: the lines that list hashes for it. A file must suit each of them.
ListedHashes = Mapping[str, list[RequirementLine]]


def listed_hashes(stated: Iterable[Requirements], python: TargetPython) -> ListedHashes:
    """Collect the requirements and constraints that have hashes and apply to this Python."""
    listed: dict[str, list[RequirementLine]] = {}
    for line in (line for each in stated for line in (*each.lines, *each.constraints)):
        if line.hashes and line.spec and not line.source and python.applies(Requirement(line.spec)):
            listed.setdefault(line.project or "", []).append(line)
    return listed


def refusing_line(listed: ListedHashes, project: str, sha256: str | None) -> RequirementLine | None:
    """Return a line that lists hashes for a project, but not this one."""
    return next((line for line in listed.get(project, ()) if sha256 not in line.hashes), None)


def require_listed(listed: ListedHashes, files: Iterable[PypiFile]) -> None:
    """Raise `FetchError` if some file's hash is not among those listed for its project."""
    faults = {
        f"{line.where}: {file.filename} has sha256 {file.sha256}, which this line does not list"
        for file in files
        if (line := refusing_line(listed, file.project, file.sha256))
    }
    if faults:
        hint = "The listed hashes may be for another Python or platform. Add this one if you trust the file."
        raise FetchError("hash-mismatch", "\n".join(sorted(faults)), hint)
