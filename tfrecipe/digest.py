"""Computes the sha256 of files, directories and plain values."""

import hashlib
import json
import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import NewType

Sha256 = NewType("Sha256", str)


def hash_bytes(data: bytes) -> Sha256:
    """Return the sha256 of some bytes, in hexadecimal."""
    return Sha256(hashlib.sha256(data).hexdigest())


def hash_file(path: Path | str) -> Sha256:
    """Return the sha256 of a file's content, without loading the file whole."""
    with open(path, "rb") as file:
        return Sha256(hashlib.file_digest(file, "sha256").hexdigest())


def hash_value(value: object) -> Sha256:
    """Return the sha256 of a value's canonical JSON, in which the order of keys does not matter."""
    return hash_bytes(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def hash_tree(root: Path, names: Iterable[str]) -> Sha256:
    """Hash names, contents, executable bits and link targets: all that git keeps of a tree."""
    listing = {}
    for name in names:
        path = root / name
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            listing[name] = ("link", os.readlink(path))
        elif stat.S_ISREG(mode):
            listing[name] = ("program" if mode & stat.S_IXUSR else "file", hash_file(path))
    return hash_value(listing)
