"""Read and write lock files."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from tfrecipe import limits
from tfrecipe.errors import InputError
from tfrecipe.lockfile.model import FORMAT, Lock
from tfrecipe.lockfile.toml_writer import toml_text
from tfrecipe.schema.converter import structure, unstructure
from tfrecipe.schema.document import Document, ValidationIssue, validation_error
from tfrecipe.text import display_path, read_text

_HEADER = "# Written by `tfrecipe lock`. Commit this file, and edit the recipe instead of it.\n"
_UPGRADE = "Upgrade tfrecipe. The lock was not changed."


def read_lock(path: Path) -> Lock:
    """Parse and validate a lock file. A lock for a newer format or builder is refused."""
    return _parsed(path, read_text(path, "bad-lock", limits.LOCK_BYTES))


def is_lock_file(path: Path) -> bool:
    """Return whether tfrecipe wrote a file as a lock, as opposed to Cargo or another tool."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_HEADER) - 1) == _HEADER.rstrip().encode()


# One command reads its lock several times.
@lru_cache(1)
def _parsed(path: Path, text: str) -> Lock:
    document = Document.parse(path, text, "bad-lock")
    document.refuse_newer_format(FORMAT, _UPGRADE)
    lock, faults = structure(document.data, Lock)
    if lock is None or faults or (faults := list(_broken_references(lock))):
        hint = "Restore the lock from version control, or delete it and run `tfrecipe lock`."
        raise validation_error("bad-lock", faults, [document], hint)
    for name, node in lock.components.items():
        if node.build and (node.builder or 0) > node.build.revision:
            message = f"{display_path(path)}: {name} was locked for a newer {node.build.kind} builder"
            raise InputError("newer-format", message, _UPGRADE)
    return lock


def _broken_references(lock: Lock) -> Iterator[ValidationIssue]:
    references = {("environment", "components"): lock.environment.components}
    if lock.python:
        references["python", "component"] = (lock.python.component,)
    for name, node in lock.components.items():
        references["components", name] = (*node.needs, *node.run_needs)
    for key, names in references.items():
        yield from (
            ValidationIssue(key, f"no component '{name}'") for name in names if name not in lock.components
        )


def lock_text(lock: Lock) -> str:
    """Return the text of a lock's file, with the components sorted by name."""
    data = unstructure(lock)
    data["components"] = dict(sorted(data["components"].items()))
    text = _HEADER + toml_text(data)
    if undecodable := re.search("^.*[\ud800-\udfff].*", text, re.MULTILINE):
        message = f"a lock cannot hold a name that is not UTF-8: {undecodable[0]!a}"
        raise InputError("bad-recipe", message, "Rename the file or folder.")
    return text
