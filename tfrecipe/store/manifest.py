"""Make a result read-only, and list its files with their hashes."""

import hashlib
import json
import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tfrecipe.files import CHUNK, walk
from tfrecipe.store.placeholder import DEPS

FILE, PROGRAM, LINK, FOLDER = "file", "program", "link", "folder"


class Item(NamedTuple):
    """An item describes one path in a manifest.

    `names_deps` says that its content mentions the placeholder folder `DEPS`.
    """

    kind: str
    # A file's sha256, or a link's target.
    content: str = ""
    names_deps: bool = False


Manifest = dict[str, Item]


def seal(root: Path, known: Mapping[int, Item]) -> Manifest:
    """Make a tree read-only and list it, folders before their contents.

    `known` holds, by inode, files that are sealed already; those are not read again.
    """
    manifest: Manifest = {}
    root.chmod(0o555)
    for name, entry in walk(root):
        if entry.is_symlink():
            target = os.readlink(entry.path)
            manifest[name] = Item(LINK, target, DEPS in target)
        elif entry.is_dir():
            os.chmod(entry.path, 0o555)
            manifest[name] = Item(FOLDER)
        elif entry.is_file():
            manifest[name] = known.get(entry.inode()) or _seal_file(entry)
        else:
            os.chmod(folder := os.path.dirname(entry.path), 0o755)
            os.unlink(entry.path)
            os.chmod(folder, 0o555)
    return manifest


def _seal_file(entry: os.DirEntry[str]) -> Item:
    mode = stat.S_IMODE(entry.stat().st_mode)
    sealed = 0o555 if mode & stat.S_IXUSR else 0o444
    if mode != sealed:
        os.chmod(entry.path, sealed)
    return scan_file(entry.path).item(sealed == 0o555)


class Scan:
    """A scan hashes a file block by block, and notes in `found` whether it contains `wanted`."""

    def __init__(self, wanted: bytes = DEPS.encode()) -> None:
        self.found = False
        self._wanted, self._digest, self._tail = wanted, hashlib.sha256(), b""

    def passed(self, block: bytes | memoryview) -> bytes:
        """Add a block to the scan, and return the block as bytes."""
        data, length = bytes(block), len(self._wanted)
        self._digest.update(data)
        self.found = self.found or self._wanted in data or self._wanted in self._tail + data[:length]
        self._tail = (self._tail + data[-length:])[-length:]
        return data

    def item(self, executable: bool) -> Item:
        """Return the manifest item for the bytes scanned so far."""
        return Item(PROGRAM if executable else FILE, self._digest.hexdigest(), self.found)


def scan_file(path: Path | str) -> Scan:
    """Read a whole file, hashing it and searching it for `DEPS`."""
    scan = Scan()
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(CHUNK):
            scan.passed(chunk)
    return scan


def read_manifest(path: Path) -> Manifest:
    """Read an entry's manifest.json."""
    return {name: Item(*item) for name, item in json.loads(path.read_bytes()).items()}
