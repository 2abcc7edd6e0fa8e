"""Find the items in a store and its profiles, and which items keep which others from `gc`."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from tfrecipe.environment import generations
from tfrecipe.store import inventory
from tfrecipe.store.inventory import StoreItem, children

_KEY_OR_HASH = re.compile(r"\b(?:[0-9a-f]{32}){1,2}\b")
_FILES_WITH_TOKENS = (generations.DESCRIPTION, generations.KEEPS, generations.BACKUP)


def profile_folders(home: Path) -> list[Path]:
    """List the profile directories of all users of a store."""
    return [profile for user in children(home / "profiles") for profile in children(user)]


def recipe_of(profile: Path) -> Path | None:
    """Return the path of the recipe that a profile belongs to, or None if it is not recorded."""
    path = read_notes(profile / "recipe.json").get("path")
    return Path(str(path)) if path else None


def read_notes(file: Path) -> dict[str, object]:
    """Read a JSON object from a file. A missing or invalid file gives an empty dict."""
    try:
        return dict(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def scan_tokens(*files: Path) -> set[str]:
    """Return every string in the files that looks like a key or a hash.

    Scanning the text, without parsing it, means that no kind of pin or record can be overlooked.
    """
    tokens = set()
    for file in files:
        with suppress(FileNotFoundError, NotADirectoryError):
            tokens.update(_KEY_OR_HASH.findall(file.read_text(errors="replace")))
    return tokens


class GcRoots:
    """Holds a store's items and the references between them."""

    def __init__(self, home: Path, builds: Sequence[Path]) -> None:
        self.store_items = list(inventory.list_store_items(home, builds))
        for profile in profile_folders(home):
            for folder in generations.generation_folders(profile):
                self.store_items.append(StoreItem(inventory.GENERATION, folder, generations.token_of(folder)))
            self.store_items += inventory.items_in(profile, "profiles")
            # A killed `gc` may have left files in a tombstone.
            remains = (path for folder in generations.tombstones(profile) for path in children(folder))
            self.store_items += (StoreItem(inventory.LEFTOVER, path, str(path)) for path in remains)
        self._keeps: dict[str, set[str]] = {}
        for item in self.store_items:
            if item.kind == inventory.ENTRY:
                kept = scan_tokens(item.path / "record.json", item.path / "uses.json")
            elif item.kind == inventory.GENERATION:
                kept = scan_tokens(*(item.path / name for name in _FILES_WITH_TOKENS))
            else:
                kept = scan_tokens(item.path) if item.path.parent == home / "snapshots" else set()
            self._keeps.setdefault(item.token, set()).update(kept)

    def closure(self, tokens: Iterable[str]) -> set[str]:
        """Return the tokens together with every token that they keep, directly or indirectly."""
        found = set(tokens)
        unvisited = list(found)
        while unvisited:
            new = self._keeps.get(unvisited.pop(), set()) - found
            found |= new
            unvisited += new
        return found
