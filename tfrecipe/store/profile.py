"""What the store remembers of one user's use of one recipe path."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tfrecipe.digest import hash_bytes
from tfrecipe.store.lease import host_name
from tfrecipe.store.permissions import user_id
from tfrecipe.store.store import Store


class Profile:
    def __init__(self, store: Store, recipe: Path, borrowed: Path | None = None) -> None:
        """A `borrowed` folder is another profile's, and is only read."""
        self.store, self.is_borrowed = store, borrowed is not None
        self.recipe = recipe
        self._id = hash_bytes(os.fsencode(recipe))[:16]
        # Exports put this folder into search paths and flags, where a colon or a space would split it.
        plain = re.sub(r"[^A-Za-z0-9.+-]", "_", recipe.stem)
        self._parts = ("profiles", str(user_id()), f"{self._id}-{plain}")
        self.folder = borrowed or store.home.joinpath(*self._parts)

    @property
    def lock_name(self) -> str:
        return self.lock_name_at(self.folder)

    @classmethod
    def lock_name_at(cls, folder: Path) -> str:
        return f"profile-{folder.parent.name}-{folder.name.split('-')[0]}"

    def recall(self, topic: str) -> dict[str, Any]:
        """These notes only save work or explain it, so unreadable ones count as none."""
        try:
            return dict(json.loads((self.folder / f"{topic}.json").read_bytes()))
        except (OSError, ValueError):
            return {}

    def remember(self, topic: str, news: Mapping[str, object]) -> None:
        known = self.recall(topic)
        if self.is_borrowed or known | json.loads(json.dumps(news)) == known:
            return
        with self.store.locked(self.lock_name, self.recipe.stem):
            notes = json.dumps({**self.recall(topic), **news}, indent=1)
            self.store.write(self.folder / f"{topic}.json", notes.encode())

    def note_recipe(self) -> None:
        self.remember("recipe", {"path": str(self.recipe), "host": host_name()})

    def note_plan(self, keys: Iterable[str]) -> None:
        """Before any work, so that `gc` knows whose the results are if this run is killed."""
        self.note_recipe()
        self.remember("planned", {"keys": sorted(keys)})

    def note_attempt(self, name: str, log: Path, workspace: Path) -> None:
        """A file per build, written as it starts, so that its log can be read while it runs."""
        attempt = {"log": str(log), "workspace": str(workspace)}
        if not self.is_borrowed and self.attempt(name) != attempt:
            (self.store.folder(*self._parts, "attempts") / f"{name}.json").write_text(json.dumps(attempt))

    def attempt(self, name: str) -> dict[str, str]:
        return self.recall(f"attempts/{name}")

    def attempted(self) -> list[str]:
        return sorted(file.stem for file in self.folder.glob("attempts/*.json"))
