"""Rewrite the paths that a result has recorded."""

import os
from collections.abc import Mapping
from pathlib import Path

from tfrecipe.files import replace_content, walk
from tfrecipe.store.manifest import scan_file
from tfrecipe.store.placeholder import DEPS

Moves = Mapping[str, str]


def moved(data: bytes, moves: Moves) -> bytes:
    """Replace old paths with new paths in a file's content.

    In binary data a new path is padded with leading slashes, so that no offset or length changes.
    """
    if data.startswith(b"PK\x03\x04"):
        return data  # a zip file's members have checksums
    binary = b"\0" in data
    for old, new in moves.items():
        source, target = os.fsencode(old), os.fsencode(new)
        if binary and len(target) > len(source):
            raise ValueError(f"{new} does not fit where {old} stood")
        data = data.replace(source, target.rjust(len(source), b"/") if binary else target)
    return data


def moved_link(target: str, moves: Moves) -> str:
    """Replace old paths with new paths in a symbolic link's target."""
    return os.fsdecode(moved(os.fsencode(target), moves))


def canonicalize(root: Path, deps: str) -> None:
    """Replace the path `deps` with `DEPS`, so that an unsandboxed result matches a sandboxed result."""
    for _, entry in walk(root):
        path = Path(entry.path)
        if entry.is_symlink():
            target = moved_link(os.readlink(path), {deps: DEPS})
            path.unlink()
            path.symlink_to(target)
        elif entry.is_dir():
            path.chmod(0o755)
        elif entry.is_file() and scan_file(path, os.fsencode(deps)).found:
            replace_content(path, moved(path.read_bytes(), {deps: DEPS}))
