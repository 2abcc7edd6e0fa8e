"""Finds the file and line where a recipe, or one of its ancestors, sets a key."""

from functools import cached_property
from pathlib import Path

from tfrecipe.recipe.extends import read_extends_chain
from tfrecipe.recipe.model import SOURCE_KEYS
from tfrecipe.schema.document import Document, KeyPath
from tfrecipe.text import display_path


class Lines:
    """Locates a recipe's keys. Each method returns "file:line", or None if no file sets the key."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _documents(self) -> list[Document]:
        return read_extends_chain(self.path) if self.path.is_file() else []

    def of(self, key: KeyPath) -> str | None:
        """Locate a key in the nearest file of the `extends` chain that sets it."""
        return next(filter(None, (_place(document, key) for document in self._documents)), None)

    def of_component(self, name: str) -> str | None:
        """Locate where a component's version is chosen, or else its source, or else its table."""
        key = ("components", name)
        for document in self._documents:
            written = {other.lower(): value for other, value in document.data.get("components", {}).items()}
            if not isinstance(written.get(name.lower(), {}), dict):
                return _place(document, key)
            for part in ("version", "rev", "url", *SOURCE_KEYS):
                if found := _place(document, (*key, part)):
                    return found
        return self.of(key)


def _place(document: Document, key: KeyPath) -> str | None:
    length, line = document.find(key)
    return f"{display_path(document.path)}:{line}" if length == len(key) else None
