"""Changes a recipe's keys and leaves all else as it was: comments, order, line endings and encoding."""

import copy
import tomllib
from collections.abc import Mapping
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, Item

from tfrecipe.errors import InputError
from tfrecipe.recipe.comments import with_comments_of
from tfrecipe.schema.document import Document, NumberText
from tfrecipe.text import display_path, read_text
from tfrecipe.user_files import rewrite_text


class Editor:
    """Edits one recipe file. Change the plain `data`, and `text` applies the difference to the document."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._document = Document.read(path, "bad-recipe")
        self.data: dict[str, Any] = copy.deepcopy(self._document.data)

    def fork(self) -> "Editor":
        """Return a copy whose edits do not affect this editor."""
        other = copy.copy(self)
        other.data = copy.deepcopy(self.data)
        return other

    def table(self, name: str) -> dict[str, Any]:
        """Return a top-level table of `data`, and create the table if it is missing."""
        found: dict[str, Any] = self.data.setdefault(name, {})
        return found

    def spelling(self, name: str) -> str:
        """Return a component's name as the file spells it, since a role may be written in any case."""
        return next((key for key in self.table("components") if key.lower() == name.lower()), name)

    def update(self, name: str, changes: Mapping[str, object]) -> None:
        """Change a component's keys; None removes a key. A version alone stays in its short form."""
        components, name = self.table("components"), self.spelling(name)
        old = components.get(name)
        table = dict(old) if isinstance(old, dict) else {"version": old} if old else {}
        for key, value in changes.items():
            if key == "urls" and "url" in table:
                if isinstance(value, list) and len(value) == 1:
                    key, value = "url", value[0]
                else:
                    del table["url"]
            table[key] = value
        table = {key: value for key, value in table.items() if value is not None}
        components[name] = (
            table["version"] if table.keys() == {"version"} and not isinstance(old, dict) else table
        )

    def text(self) -> str:
        """Return the edited TOML. Raise `InputError` if the file's layout cannot be edited safely."""
        if self.data == self._document.data:
            return self._document.text
        try:
            document = tomlkit.parse(self._document.text)
            _apply_edits(document, self._document.data, self.data)
            text = with_comments_of(self._document.text, document.as_string())
            if tomllib.loads(text, parse_float=NumberText) == self.data:
                return text
        except (TOMLKitError, tomllib.TOMLDecodeError):
            pass
        message = (
            f"{display_path(self.path)} is laid out in a way that cannot be edited safely; it was not changed"
        )
        raise InputError(
            "bad-recipe", message, "Give the component a [components.NAME] table, or edit by hand."
        )

    def save(self) -> bool:
        """Write the edits to the file, and return whether there were any."""
        if self.data == self._document.data:
            return False
        if read_text(self.path, "bad-recipe") != self._document.text:
            message = f"{display_path(self.path)} was changed by someone else meanwhile, and was left so"
            raise InputError("bad-recipe", message, "Run the command again.")
        rewrite_text(self.path, self.text())
        return True


def _apply_edits(
    document: Any, old: Mapping[str, Any], new: Mapping[str, Any], path: tuple[str, ...] = ()
) -> None:
    def table() -> Any:
        # Look the table up for each change: tomlkit's view of scattered dotted keys goes stale after a
        # change.
        return reduce(getitem, path, document)

    for key, value in new.items():
        before = old.get(key)
        if isinstance(before, dict) and isinstance(value, dict):
            if before != value:
                _apply_edits(document, before, value, (*path, key))
        elif isinstance(before, list) and isinstance(value, list) and isinstance(table()[key], Array):
            _apply_list_edits(table()[key], before, value)
        elif before != value:
            table()[key] = inline(value) if path or not isinstance(value, dict) else _section(value)
    for key in [key for key in reversed(list(old)) if key not in new]:
        del table()[key]


def _apply_list_edits(array: Array, old: list[Any], new: list[Any]) -> None:
    """Update an array item by item, since each item may have a comment."""
    if len(new) < len(old) and all(item in old for item in new):
        for index in reversed(range(len(old))):
            if old[index] not in new:
                del array[index]
        return
    for index, item in enumerate(new):
        if index >= len(old):
            array.append(inline(item))
        elif item != old[index]:
            array[index] = inline(item)
    del array[len(new) :]


def _section(keys: Mapping[str, Any]) -> Item:
    table = tomlkit.table()
    table.update({key: inline(value) for key, value in keys.items()})
    return table


def inline(value: Any) -> Item:
    """Convert a value to a TOML item that fits on the line of its key."""
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(inline, value))
        return array
    if isinstance(value, dict):
        pairs = ", ".join(
            f"{tomlkit.key(key).as_string()} = {inline(v).as_string()}" for key, v in value.items()
        )
        return tomlkit.value(f"{{ {pairs} }}")
    item: Item = tomlkit.item(str(value) if isinstance(value, str) else value)
    return item
