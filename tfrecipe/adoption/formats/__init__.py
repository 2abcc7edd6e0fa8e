"""Finds a repository's dependency files, and reads each with the module for its format."""

import configparser
import enum
import re
from collections.abc import Callable
from pathlib import PurePosixPath

import attrs
from ruamel.yaml.error import YAMLError

from tfrecipe.adoption.declaration import Declaration
from tfrecipe.adoption.formats import conda, dockerfile, locks, pipfile, pyproject, requirements, setuptools
from tfrecipe.adoption.repository import Repository
from tfrecipe.errors import InputError


class Kind(enum.IntEnum):
    """Orders the kinds of file by how exactly they describe an environment, the most exact first."""

    LOCK = enum.auto()
    ENVIRONMENT = enum.auto()
    LIST = enum.auto()
    PACKAGE = enum.auto()
    IMAGE = enum.auto()


@attrs.frozen
class Format:
    """Pairs a pattern for the end of a file's path with the function that reads such a file."""

    pattern: str
    kind: Kind
    read: Callable[[Declaration], None]


_FORMATS = (
    Format(r"Pipfile\.lock", Kind.LOCK, pipfile.read_lock),
    Format(r"poetry\.lock", Kind.LOCK, locks.read_poetry),
    Format(r"uv\.lock", Kind.LOCK, locks.read_uv),
    Format(r"pylock(\.[^/.]+)?\.toml", Kind.LOCK, locks.read_pylock),
    Format(r"[^/]*\.ya?ml", Kind.ENVIRONMENT, conda.read_environment),
    Format(
        r"([^/]*(requ?ire?ments?|reqs|freeze)[^/]*|requirements/[^/]*)\.(txt|in|pip)",
        Kind.LIST,
        requirements.read,
    ),
    Format(r"(spec-file|package-list|environment|dependencies)\.txt", Kind.LIST, requirements.read),
    Format(r"Pipfile", Kind.LIST, pipfile.read),
    Format(r"pyproject\.toml", Kind.PACKAGE, pyproject.read),
    Format(r"setup\.cfg", Kind.PACKAGE, setuptools.read_cfg),
    Format(r"setup\.py", Kind.PACKAGE, setuptools.read_script),
    Format(r"(Dockerfile([._-][^/]*)?|[^/]*\.Dockerfile|Containerfile)", Kind.IMAGE, dockerfile.read),
)
# A value of the wrong type, such as a list where a table belongs, shows as one of the last three.
_UNREADABLE = (InputError, ValueError, YAMLError, configparser.Error, TypeError, AttributeError, LookupError)


def format_of(repository: Repository, file: str) -> Format | None:
    """Return the format of a dependency file, or None for any other file."""
    found = next((f for f in _FORMATS if re.search(rf"(^|/){f.pattern}$", file, re.IGNORECASE)), None)
    if found and found.kind is Kind.ENVIRONMENT:
        named = PurePosixPath(file).stem == "environment"
        return found if named or conda.is_environment(repository, file) else None
    return found


def read_declaration(repository: Repository, file: str, file_format: Format) -> Declaration:
    """Read a dependency file. Raise `InputError` if it is not valid in its format."""
    declaration = Declaration(repository=repository, file=file)
    try:
        file_format.read(declaration)
    except (*_UNREADABLE, RecursionError) as error:
        cause = " ".join(str(error).split())
        if isinstance(error, TypeError | AttributeError | LookupError):
            cause = f"it lacks a value, or has one of the wrong kind ({cause})"
        raise InputError(
            "bad-repository", f"{file} cannot be read: {cause}", "Correct the file, or move it away."
        ) from error
    return declaration
