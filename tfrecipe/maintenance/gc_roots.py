"""What a store holds for its profiles, and which thing keeps which."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from tfrecipe.environment import generations
from tfrecipe.store import inventory
from tfrecipe.store.inventory import StoreItem, children

_KEY_OR_HASH = re.compile(r"\b(?:[0-9a-f]{32}){1,2}\b")
_NAMING_WHAT_IS_KEPT = (generations.DESCRIPTION, generations.KEEPS, generations.SPARE)


def profile_folders(home: Path) -> list[Path]:
    return [profile for user in children(home / "profiles") for profile in children(user)]


def recipe_of(profile: Path) -> Path | None:
    path = notes_in(profile / "recipe.json").get("path")
    return Path(str(path)) if path else None


def notes_in(file: Path) -> dict[str, object]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def named_in(*files: Path) -> set[str]:
    """Whatever looks like a key or a hash, so that no kind of pin or record can be overlooked."""
    tokens = set()
    for file in files:
        with suppress(FileNotFoundError, NotADirectoryError):
            tokens.update(_KEY_OR_HASH.findall(file.read_text(errors="replace")))
    return tokens


class GcRoots:
    """The things in a store, and which of them keep which."""

    def __init__(self, home: Path, builds: Sequence[Path]) -> None:
        self.things = list(inventory.things_in(home, builds))
        for profile in profile_folders(home):
            for folder in generations.generation_folders(profile):
                self.things.append(StoreItem(inventory.GENERATION, folder, generations.token_of(folder)))
            trash = (path for path in children(profile) if path.name.startswith(inventory.TRASH))
            self.things += (StoreItem(inventory.LEFTOVER, path, path.name) for path in trash)
        self._keeps: dict[str, set[str]] = {}
        for thing in self.things:
            if thing.kind == inventory.ENTRY:
                kept = named_in(thing.path / "record.json", thing.path / "uses.json")
            elif thing.kind == inventory.GENERATION:
                kept = named_in(*(thing.path / name for name in _NAMING_WHAT_IS_KEPT))
            else:
                kept = named_in(thing.path) if thing.path.parent == home / "snapshots" else set()
            self._keeps.setdefault(thing.token, set()).update(kept)

    def closure(self, tokens: Iterable[str]) -> set[str]:
        found = set(tokens)
        unvisited = list(found)
        while unvisited:
            new = self._keeps.get(unvisited.pop(), set()) - found
            found |= new
            unvisited += new
        return found
