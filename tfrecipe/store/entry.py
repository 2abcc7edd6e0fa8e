"""One result's folder.

out/            the result
manifest.json   its files and their hashes
record.json     how it was made
uses.json       the keys and hashes that making it looked up
outline         its topmost files, for a quick look at whether it is whole
"""

import heapq
import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs

from tfrecipe.lockfile.keys import Key
from tfrecipe.store.manifest import Item, Manifest, read_manifest

OUT, MANIFEST, RECORD, USES, OUTLINE = "out", "manifest.json", "record.json", "uses.json", "outline"
# The store's folder that marks, by key, the entries that must be made again.
DAMAGED = "damaged"
_OUTLINED = 64


@attrs.frozen(slots=False)
class Entry:
    """The place of one result, whether or not it is there yet."""

    key: Key
    folder: Path

    @classmethod
    def at(cls, folder: Path) -> "Entry":
        return cls(Key(folder.name.partition("-")[0]), folder)

    @property
    def name(self) -> str:
        return self.folder.name.partition("-")[2]

    @cached_property
    def path(self) -> Path:
        return self.folder / OUT

    def exists(self) -> bool:
        """And is whole, as far as a quick look can tell."""
        folder = str(self.folder)
        if not os.path.isdir(f"{folder}/{OUT}"):
            return False
        if os.access(f"{os.path.dirname(os.path.dirname(folder))}/{DAMAGED}/{self.key}", os.F_OK):
            return False
        return all(os.path.lexists(f"{folder}/{name}") for name in self.outline())

    def outline(self) -> list[str]:
        try:
            with open(f"{self.folder}/{OUTLINE}", "rb", buffering=0) as file:
                return os.fsdecode(file.read()).split("\0")[:-1]
        except FileNotFoundError:
            return []

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.folder / MANIFEST)

    @property
    def record(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / RECORD).read_bytes()))

    @property
    def uses(self) -> set[str]:
        try:
            return set(map(str, json.loads((self.folder / USES).read_bytes())))
        except (OSError, ValueError, TypeError):
            return set()

    @property
    def wheels(self) -> list[Path]:
        return sorted([*self.path.glob("*.whl"), *self.path.glob("dist/*.whl")])


@attrs.frozen
class StagingDir:
    """A result being made. `known` collects, by inode, those of its files that are sealed already."""

    path: Path
    known: dict[int, Item] = attrs.Factory(dict)


def outline_of(manifest: Manifest) -> bytes:
    names = heapq.nsmallest(
        _OUTLINED, manifest, key=lambda name: (not name.endswith(".whl"), name.count("/"))
    )
    return os.fsencode("\0".join([MANIFEST, RECORD, *(f"{OUT}/{name}" for name in names), ""]))
