"""Define the placeholder folder in which builds see their dependencies. Results may record its path."""

import re
from pathlib import Path

from tfrecipe.errors import MachineError

# Long on purpose. A compiled-in path can be replaced only by one that is no longer, so this length is
# the longest that an environment's own path may be. With a component's name it stays below the 255
# bytes that conda packages reserve for their prefix.
DEPS_LENGTH = 190
# The loader also splits its path at semicolons, and expands three names. None of this can be escaped.
_SEARCH_PATH_SYNTAX = re.compile(r"[:;]|\$\{?(ORIGIN|LIB|PLATFORM)\b")


def padded_deps(parent: Path | str) -> str:
    """Return the path of a `deps` folder in `parent`, padded with underscores to `DEPS_LENGTH`."""
    require_searchable(parent)
    path = f"{parent}/deps"
    return path + "_" * room_left(path)


def require_searchable(
    folder: Path | str, hint: str = "Choose another folder for TFRECIPE_HOME (or `build_dir`)."
) -> None:
    """Raise `MachineError` if a search path cannot hold a folder, so that the host's files would be found."""
    if found := _SEARCH_PATH_SYNTAX.search(str(folder)):
        message = f"{folder} cannot be part of PATH or LD_LIBRARY_PATH, where {found[0]!r} has a meaning"
        raise MachineError("bad-path", message, hint)


def room_left(path: str) -> int:
    """Return how many bytes shorter than `DEPS_LENGTH` a path is. Raise `MachineError` if it is longer."""
    if (room := DEPS_LENGTH - len(path.encode(errors="surrogateescape"))) < 0:
        hint = f"Shorten TFRECIPE_HOME (or `build_dir`) by at least {-room} characters."
        raise MachineError(
            "path-too-long", f"this path is too long to be written into programs: {path}", hint
        )
    return room


DEPS = padded_deps("/tfrecipe")
