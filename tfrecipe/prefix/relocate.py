"""Rewrite the paths that a result has recorded."""

import os
import re
from collections.abc import Iterator, Mapping
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from tfrecipe.files import blocks_of, contains, replace_content, walk
from tfrecipe.store.placeholder import DEPS

Moves = Mapping[str, str]


def moved(file: BinaryIO, moves: Moves) -> Iterator[bytes]:
    """Yield the rest of a file in blocks, with old paths replaced by new paths.

    In binary data a new path is padded with leading slashes, so that no offset or length changes.
    """
    start = file.tell()
    is_zip = file.read(4) == b"PK\x03\x04"
    file.seek(start)
    binary = any(b"\0" in block for block in blocks_of(file))
    file.seek(start)
    blocks = blocks_of(file)
    # A zip file's members have checksums.
    if is_zip or not moves:
        return blocks
    targets = {}
    for old, new in moves.items():
        source, target = os.fsencode(old), os.fsencode(new)
        if binary and len(target) > len(source):
            raise ValueError(f"{new} does not fit where {old} stood")
        targets[source] = target.rjust(len(source), b"/") if binary else target
    return _replaced(blocks, targets)


def _replaced(blocks: Iterator[bytes], targets: Mapping[bytes, bytes]) -> Iterator[bytes]:
    """Replace each key of `targets` by its value. Where two keys start at one place, the earlier key wins."""
    pattern, longest = re.compile(b"|".join(map(re.escape, targets))), max(map(len, targets))
    data = b""
    for block in chain(blocks, [b""]):
        data += block
        # What starts in the last few bytes may go on in the next block, so it waits for that.
        settled, done, parts = len(data) - longest if block else len(data), 0, []
        for found in pattern.finditer(data):
            if found.start() >= settled:
                break
            parts += [data[done : found.start()], targets[found[0]]]
            done = found.end()
        end = max(done, settled)
        yield b"".join([*parts, data[done:end]])
        data = data[end:]


def moved_link(target: str, moves: Moves) -> str:
    """Replace old paths with new paths in a symbolic link's target."""
    return os.fsdecode(b"".join(moved(BytesIO(os.fsencode(target)), moves)))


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
        elif entry.is_file() and contains(path, os.fsencode(deps)):
            with path.open("rb") as file:
                replace_content(path, moved(file, {deps: DEPS}))
