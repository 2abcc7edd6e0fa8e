"""Resolve names below a folder whose symbolic links are untrusted.

os.path.realpath will not do: at a loop of links, or past the longest path, it leaves the rest unresolved.
"""

import errno
import os
from collections.abc import Callable
from pathlib import Path

from tfrecipe import limits
from tfrecipe.archive.errors import UnsafePathError

_MAX_LINKS = 40
_LONGEST_PART = 255
_NO_LINK = (errno.EINVAL, errno.ENOENT, errno.ENOTDIR)


def parts_of(name: str) -> list[str]:
    """Split a member's name into parts. Reject a name that is absolute, has `..`, or no file can have."""
    parts = [part for part in name.split("/") if part and part != "."]
    if name.startswith("/") or ".." in parts:
        raise UnsafePathError(f"{name} would land outside the destination")
    if "\0" in name:
        raise UnsafePathError(f"the name {name!r} holds a NUL character")
    _check_length("/".join(parts))
    return parts


def _check_length(name: str) -> None:
    if name.isascii() and len(name) < 2 * limits.PATH_DEPTH:
        return
    parts = (encoded := os.fsencode(name)).split(b"/")
    too_deep = len(parts) > limits.PATH_DEPTH
    if too_deep or len(encoded) > limits.PATH_BYTES or max(map(len, parts)) > _LONGEST_PART:
        raise UnsafePathError(
            f"the name {name[:60]}... is past the limit of {limits.PATH_DEPTH} parts, "
            f"{_LONGEST_PART} bytes a part or {limits.PATH_BYTES} in all"
        )


def followed(root: Path | str, name: str, rooted: bool = False) -> list[str]:
    """Resolve the links in `name` below `root`, and return the resulting parts, which need not exist.

    A link that leads out is refused, unless `rooted` asks for it to be read as a process rooted there would.
    """
    return followed_by(lambda step: link_target_at(f"{root}/{step}"), name, rooted)


def followed_by(link_target: Callable[[str], str | None], name: str, rooted: bool = False) -> list[str]:
    """Resolve links as `followed` does, but through a callback, so that the tree need not be on disk."""
    reached: list[str] = []
    pending, links = name.split("/")[::-1], 0
    while pending:
        if (part := pending.pop()) in ("", "."):
            continue
        if part != "..":
            _check_length(step := "/".join([*reached, part]))
            if (target := link_target(step)) is None:
                reached.append(part)
                continue
            if (links := links + 1) > _MAX_LINKS:
                raise UnsafePathError(f"{name} is a loop of links")
            pending += target.split("/")[::-1]
            if not target.startswith("/"):
                continue
        if not rooted and (part != ".." or not reached):
            raise UnsafePathError(f"{name} leads outside the destination, through a link")
        reached = reached[:-1] if part == ".." else []
    return reached


def link_target_at(path: str) -> str | None:
    """Return a symbolic link's target, or None if the path is not a link."""
    try:
        return os.readlink(path)
    except OSError as error:
        if error.errno not in _NO_LINK:
            raise
        return None


def is_inside(path: Path | str, root: Path | str) -> bool:
    """Return whether a path that is written as below `root` is still there once its links are followed."""
    try:
        followed(root, os.path.relpath(path, root))
    except UnsafePathError:
        return False
    return True
