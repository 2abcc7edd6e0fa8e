"""Defines the errors that a user can meet. Each has a stable code, a cause, a fix and an exit status."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar


def redacted(text: str) -> str:
    """Hide the user name and password of every URL in a text, and the token in a conda channel's URL."""
    # The second form is a password with a slash, which should have been escaped.
    text = re.sub(r"(?<=://)([^/\s]*|[^/\s:\[]+:(?!\d+/)\S{1,200})@", "***@", text)
    return re.sub(r"(://[^/\s]+/t/)[^/\s]+", r"\1***", text)


class TfrecipeError(Exception):
    """The base of all errors that users see. `details` holds further facts for programs, as JSON values."""

    exit_code: ClassVar[int]

    def __init__(self, code: str, message: str, hint: str = "", **details: object) -> None:
        self.code = code
        self.message, self.hint = message, hint
        super().__init__(self.message)
        self.details = details

    def __setattr__(self, name: str, value: object) -> None:
        # Callers add to the message and the hint on the way up, and may add a URL with a password.
        super().__setattr__(name, redacted(str(value)) if name in ("message", "hint") else value)

    def __str__(self) -> str:
        return self.message


class CheckError(TfrecipeError):
    """A check did not pass, as when a lock is stale."""

    exit_code = 1


class InputError(TfrecipeError):
    """The command line, a recipe, a lock or the configuration is invalid."""

    exit_code = 2


class ConflictError(TfrecipeError):
    """No set of versions satisfies the recipe and the rules."""

    exit_code = 3


class FetchError(TfrecipeError):
    """A file could not be fetched, verified or unpacked."""

    exit_code = 4


class BuildError(TfrecipeError):
    """A patch or a build failed."""

    exit_code = 5


class MachineError(TfrecipeError):
    """The machine's disk, permissions, sandbox or platform prevent the work."""

    exit_code = 6


class StoppedError(Exception):
    """Ends a worker whose work was cancelled. Users never see this error."""


_NO_ROOM = ("disk-full", "Free some space (`tfrecipe gc`), or point TFRECIPE_HOME at a larger disk.")
_NO_ACCESS = (
    "permission",
    "Fix the permissions, or name a folder that you can write (for the store: TFRECIPE_HOME).",
)
_ADVICE = {
    errno.ENOSPC: _NO_ROOM,
    errno.EDQUOT: _NO_ROOM,
    errno.EACCES: _NO_ACCESS,
    errno.EPERM: _NO_ACCESS,
    errno.EROFS: _NO_ACCESS,
}


@contextmanager
def blaming(component: str) -> Iterator[None]:
    """Name a component in any error raised inside, unless the error names one already."""
    try:
        yield
    except TfrecipeError as error:
        if "component" not in error.details:
            error.message = f"{component}: {error.message}"
            error.details["component"] = component
        raise


def tells_of_full_disk(message: str) -> bool:
    """Return whether a compiler, git or a library met a full disk, which only its message says."""
    return any(os.strerror(number) in message for number in (errno.ENOSPC, errno.EDQUOT))


@contextmanager
def machine_errors() -> Iterator[None]:
    """Convert an OSError, or a fetch or build that failed on a full disk, to a `MachineError`."""
    try:
        yield
    except (FetchError, BuildError) as error:
        if not tells_of_full_disk(error.message):
            raise
        raise MachineError(_NO_ROOM[0], error.message, _NO_ROOM[1], **error.details) from error
    except OSError as error:
        code, hint = _ADVICE.get(error.errno or 0, ("system", ""))
        where = f"{error.filename}: " if error.filename else ""
        raise MachineError(code, f"{where}{error.strerror or error}", hint) from error
