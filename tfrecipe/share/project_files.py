"""Lay out a recipe's own files as a self-contained project, for a bundle."""

import os
import re
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import attrs
import tomlkit

from tfrecipe.config import FILE_NAME
from tfrecipe.errors import InputError, redacted
from tfrecipe.lockfile.io import lock_text
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.lockfile.pins import EditablePin, FolderPin, GitPin, LocalFilePin, PatchPin, Pin
from tfrecipe.recipe.extends import absolute_path, read_extends_chain
from tfrecipe.recipe.model import Recipe
from tfrecipe.recipe.search_folders import rebased
from tfrecipe.schema.document import Document
from tfrecipe.sources.base import Context
from tfrecipe.sources.git_mirror import is_local
from tfrecipe.sources.path import pinned_names
from tfrecipe.text import display_path, read_text

P = TypeVar("P", bound=Pin | PatchPin | None)


class Link(NamedTuple):
    """Stands for a symbolic link among a bundle's members."""

    target: str


Content = Path | bytes | Link


class Project:
    """Maps a recipe's files to their paths in a bundle.

    Files keep their relative paths. A file from outside the project moves to outside/, and references to it
    are rewritten.
    """

    def __init__(self, recipe: Recipe, lock: Lock, context: Context) -> None:
        self._recipe, self._lock, self._context = recipe, lock, context
        folder = recipe.path.parent
        self._root = folder.parent if folder.name == "recipes" else folder
        self._places: dict[Path, str] = {}
        self._moved = 0
        self.recipe_name = self._place(recipe.path)

    def own_files(self) -> dict[str, Content]:
        """Return the files that define the build, by bundle path: recipes, lock, patches and requirements."""
        nodes = {name: self._relocate_node(node) for name, node in sorted(self._lock.components.items())}
        files: dict[str, Content] = {
            self._place(self._context.lock_file): lock_text(
                attrs.evolve(self._lock, components=nodes)
            ).encode()
        }
        for component in self._recipe.components.values():
            files |= {self._place(patch.path): patch.path for patch in component.patches if patch.path}
        for listing in (file for stated in self._recipe.requirements.values() for file in stated.files):
            text = read_text(listing, "bad-recipe")
            rerouted = self._reroute_requirements(listing, text)
            _refuse_login(listing, text)
            files[self._place(listing)] = listing if rerouted == text else rerouted.encode()
        chain = read_extends_chain(self._recipe.path)
        for document, parent in zip(chain, [*(member.path for member in chain[1:]), None], strict=True):
            components = [c for c in document.data.get("components", {}).values() if isinstance(c, dict)]
            options = [
                document.data.get("pypi"),
                *(component.get("pypi_options") for component in components),
            ]
            _refuse_login(document.path, str(options))
            files[self._place(document.path)] = self._rewrite_paths(document, parent)
        return files

    def source_files(self, node: Node) -> dict[str, Content]:
        """Return the files of a node's local sources, by their paths in the bundle."""
        return {place: file for pin in node.sources for place, file in self._files_of(pin).items()}

    def _files_of(self, pin: Pin) -> dict[str, Content]:
        context = self._context
        if not isinstance(pin, LocalFilePin | FolderPin | EditablePin):
            return {}
        top = context.absolute(pin.path)
        if isinstance(pin, LocalFilePin):
            return {self._place(top): top}
        files: dict[str, Content] = {}
        for name in pinned_names(pin, context):
            path, place = top / name, os.path.normpath(f"{self._place(top)}/{name}")
            if path.is_symlink():
                files[place] = Link(os.readlink(path))
            elif path.is_file():
                self._refuse_secret(path)
                files[place] = path
        return files

    def _refuse_secret(self, path: Path) -> None:
        settings = read_text(path, "bad-config") if path.name == FILE_NAME else ""
        if path == self._context.settings.signing_key or redacted(settings) != settings:
            hint = "Add it to the component's `exclude`. Logins belong in ~/.netrc."
            raise InputError(
                "secret", f"{display_path(path)} holds a secret, and is part of a `path` source", hint
            )

    def _place(self, path: Path) -> str:
        if path not in self._places:
            if path.is_relative_to(self._root):
                self._places[path] = path.relative_to(self._root).as_posix()
            else:
                self._moved += 1
                self._places[path] = f"outside/{self._moved}/{path.name}"
        return self._places[path]

    def _route(self, start: Path, target: Path) -> str:
        """Return the relative path, within the bundle, from the directory of `start` to `target`."""
        return os.path.relpath(f"/{self._place(target)}", os.path.dirname(f"/{self._place(start)}"))

    def _relocate_node(self, node: Node) -> Node:
        externals = {
            name: attrs.evolve(e, source=self._relocate_pin(e.source)) for name, e in node.externals.items()
        }
        patches = tuple(map(self._relocate_pin, node.patches))
        return attrs.evolve(
            node, source=self._relocate_pin(node.source), patches=patches, externals=externals
        )

    def _relocate_pin(self, pin: P) -> P:
        if isinstance(pin, GitPin) and is_local(pin.url) and "://" not in pin.url:
            field = "url"
        elif isinstance(pin, LocalFilePin | FolderPin | EditablePin | PatchPin) and pin.path:
            field = "path"
        else:
            return pin
        route = self._route(self._context.lock_file, self._context.absolute(getattr(pin, field)))
        return attrs.evolve(pin, **{field: route})  # type: ignore[misc, return-value, unused-ignore]

    def _reroute_requirements(self, file: Path, text: str) -> str:
        """Return a file's text, in which each requirement's path leads to the same place in the bundle."""
        lines = text.split("\n")
        references = (each for stated in self._recipe.requirements.values() for each in stated.references)
        for reference in {each: None for each in references if each.file == file}:
            route = self._route(file, reference.target)
            if route != os.path.normpath(reference.written):
                route = route if route.startswith(".") else f"./{route}"
                written = rf"""(?:^|(?<=[\s=@"'])|(?<=-[rce])){re.escape(reference.written)}(?![\w./-])"""
                rest = "\n".join(lines[reference.line - 1 :])
                lines[reference.line - 1 :] = re.sub(
                    written, route.replace("\\", r"\\"), rest, count=1
                ).split("\n")
        return "\n".join(lines)

    def _rewrite_paths(self, document: Document, parent: Path | None) -> Content:
        """Return a recipe file, with any path rewritten that would no longer lead to the same file."""
        text = self._reroute_requirements(document.path, document.text)
        table = tomlkit.parse(text)
        routes = [(table, "extends", self._route(document.path, parent))] if parent else []
        for holder, key in _paths_in(table):
            if (target := Path(absolute_path(holder[key], document.path.parent))) in self._places:
                routes.append((holder, key, self._route(document.path, target)))
        changes = [
            (holder, key, route)
            for holder, key, route in routes
            if route not in (os.path.normpath(holder[key]), f"{holder[key]}.toml")
        ]
        changes += self._moved_search_folders(table, document.path)
        for holder, key, route in changes:
            holder[key] = route
        return table.as_string().encode() if changes or text != document.text else document.path

    def _moved_search_folders(self, table: Any, file: Path) -> Iterator[tuple[Any, str, Any]]:
        """Yield the changes that keep a moved ancestor's `prepend` folders as the lock has them."""
        place, prepend = self._root / self._place(file), table.get("environment", {}).get("prepend", {})
        for name, written in prepend.items() if place != file else ():
            values = [written] if isinstance(written, str) else list(written)
            if (moved := [rebased(name, value, file.parent, place.parent) for value in values]) != values:
                yield prepend, name, moved


def _paths_in(recipe: MutableMapping[str, Any]) -> Iterator[tuple[Any, Any]]:
    for component in recipe.get("components", {}).values():
        if not isinstance(component, MutableMapping):
            continue
        yield from ((component, key) for key in ("path", "requirements", "git") if key in component)
        for external in component.get("externals", {}).values():
            yield from ((external, key) for key in ("path", "git") if key in external)
        patches = component.get("patches", [])
        places: list[tuple[Any, Any]] = [(component, "patches")]
        for holder, key in (
            [(patches, n) for n in range(len(patches))] if isinstance(patches, list) else places
        ):
            if isinstance(holder[key], str):
                yield holder, key
            elif "path" in holder[key]:
                yield holder[key], "path"


def _refuse_login(path: Path, text: str) -> None:
    """Raise `InputError` if text from a file holds a login. A password that is a variable is no secret."""
    if redacted(plain := re.sub(r"(?<=://)([^/\s:]*:)?\$\{\w+\}@", "", text)) != plain:
        message = f"{display_path(path)} holds a login, which a bundle would pass on"
        raise InputError("secret", message, "Put it in ~/.netrc, or write it as ${VARIABLE}.")
