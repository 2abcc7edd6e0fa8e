"""Keep the store's notes about one user's use of one recipe path."""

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
    """A profile is the folder that holds one user's generations and notes for one recipe path."""

    def __init__(self, store: Store, recipe: Path, borrowed: Path | None = None) -> None:
        """Locate the profile. A `borrowed` folder belongs to another profile, and is only read."""
        self.store, self.is_borrowed = store, borrowed is not None
        self.recipe = recipe
        self._id = hash_bytes(os.fsencode(recipe))[:16]
        # Exports put this folder into search paths and flags, where a colon or a space would split it.
        plain = re.sub(r"[^A-Za-z0-9.+-]", "_", recipe.stem)
        self._parts = ("profiles", str(user_id()), f"{self._id}-{plain}")
        self.folder = borrowed or store.home.joinpath(*self._parts)

    @property
    def lock_name(self) -> str:
        """Return the name of the store lock that guards this profile."""
        return self.lock_name_at(self.folder)

    @classmethod
    def lock_name_at(cls, folder: Path) -> str:
        """Return the name of the store lock that guards the profile in `folder`."""
        return f"profile-{folder.parent.name}-{folder.name.split('-')[0]}"

    def recall(self, topic: str) -> dict[str, Any]:
        """Read the notes on a topic.

        Notes only save or explain work, so an unreadable file counts as empty.
        """
        try:
            return dict(json.loads((self.folder / f"{topic}.json").read_bytes()))
        except (OSError, ValueError):
            return {}

    def remember(self, topic: str, updates: Mapping[str, object]) -> None:
        """Merge values into the notes on a topic, unless the profile is borrowed or nothing would change."""
        known = self.recall(topic)
        if self.is_borrowed or known | json.loads(json.dumps(updates)) == known:
            return
        with self.store.locked(self.lock_name, self.recipe.stem):
            notes = json.dumps({**self.recall(topic), **updates}, indent=1)
            self.store.write(self.folder / f"{topic}.json", notes.encode())

    def note_recipe(self) -> None:
        """Record the recipe's path and this host's name."""
        self.remember("recipe", {"path": str(self.recipe), "host": host_name()})

    def note_plan(self, keys: Iterable[str]) -> None:
        """Record the planned keys.

        Call this before any work, so that `gc` knows who owns the results if this run is killed.
        """
        self.note_recipe()
        self.remember("planned", {"keys": sorted(keys)})

    def note_attempt(self, name: str, log: Path, workspace: Path) -> None:
        """Record where a build's log and workspace are.

        Call this as the build starts, so that its log can be read while it runs.
        """
        attempt = {"log": str(log), "workspace": str(workspace)}
        if not self.is_borrowed and self.attempt(name) != attempt:
            (self.store.folder(*self._parts, "attempts") / f"{name}.json").write_text(json.dumps(attempt))

    def attempt(self, name: str) -> dict[str, str]:
        """Return the `log` and `workspace` paths of a component's last build, or an empty dict."""
        return self.recall(f"attempts/{name}")

    def attempted(self) -> list[str]:
        """List the components for which a build has been started."""
        return sorted(file.stem for file in self.folder.glob("attempts/*.json"))
