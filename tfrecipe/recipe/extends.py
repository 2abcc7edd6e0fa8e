"""Reads a recipe and its ancestors into one table, with short forms spelt out.

This runs before validation, so it skips any value of an unexpected type.
"""

import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tfrecipe import limits
from tfrecipe.catalog.roles import roles
from tfrecipe.errors import InputError
from tfrecipe.recipe.discovery import shipped_recipes
from tfrecipe.recipe.model import FORMAT, SOURCE_KEYS, SOURCE_PARTS
from tfrecipe.recipe.search_folders import rebased
from tfrecipe.schema.document import Document, ValidationIssue, validation_error
from tfrecipe.stamps import observe
from tfrecipe.text import display_path, suggestion

Table = dict[str, Any]

_BELOW_DEPS = re.compile(r'(\$(?:deps|\{deps\})"?/)([\w.+-]+)')


def read_extends_chain(path: Path, text: str | None = None) -> list[Document]:
    """Read a recipe, then its parent, and so on. `text`, if given, replaces the first file's content."""
    documents = [_read(path) if text is None else Document.parse(path, text, "bad-recipe")]
    while isinstance(extends := documents[-1].data.get("extends"), str):
        child = documents[-1]
        beside = [absolute_path(extends + suffix, child.path.parent) for suffix in ("", ".toml")]
        for candidate in beside:
            observe(candidate)
        # A project's recipe may extend the shipped recipe of its own name.
        existing = [
            candidate for candidate in beside if os.path.isfile(candidate) and candidate != str(child.path)
        ]
        parent = Path(existing[0]) if existing else shipped_recipes().get(extends.removesuffix(".toml"))
        if parent is None and str(child.path) in beside:
            parent = child.path
        if parent is None:
            names = [*shipped_recipes(), *(file.name for file in child.path.parent.glob("*.toml"))]
            raise _bad_parent(child, f"no file or shipped recipe '{extends}'{suggestion(extends, names)}")
        if any(document.path.exists() and parent.samefile(document.path) for document in documents):
            chain = " -> ".join(file.name for file in (*(document.path for document in documents), parent))
            raise _bad_parent(child, f"recipes extend each other: {chain}")
        if len(documents) == limits.INCLUDE_DEPTH:
            raise _bad_parent(child, f"more than {limits.INCLUDE_DEPTH} recipes extend one another")
        documents.append(_read(parent))
    return documents


def _read(path: Path) -> Document:
    document = Document.read(path, "bad-recipe")
    document.refuse_newer_format(FORMAT)
    return document


def _bad_parent(child: Document, message: str) -> InputError:
    return validation_error(
        "bad-recipe", [ValidationIssue(("extends",), message)], [child], "Correct `extends`."
    )


def merge_extends(documents: list[Document]) -> tuple[Table, list[ValidationIssue]]:
    """Merge a recipe and its ancestors into one table, and return the table with the issues found."""
    merged: Table = {}
    issues: list[ValidationIssue] = []
    for document in reversed(documents):
        table = _with_roles_folded(document.data)
        if isinstance(table.get("components"), dict):
            issues += _expand_short_forms(table, document.path.parent)
            inherited = merged.get("components")
            dropping = _override(inherited if isinstance(inherited, dict) else {}, table["components"])
            issues += islice(dropping, limits.REPORTED_ISSUES)
        _normalize_indexes(table.get("pypi"), document.path.parent)
        _expand_tasks(table.get("tasks"), document.path.parent)
        if isinstance(environment := table.get("environment"), dict):
            _fold_names(environment, "components")
            _rebase_prepend(environment.get("prepend"), document.path.parent, documents[0].path.parent)
        merged = _merge(merged, table)
    if isinstance(components := merged.get("components"), dict) and len(components) > limits.COMPONENTS:
        message = (
            f"{display_path(documents[0].path)} has more than {limits.COMPONENTS:,} components, "
            f"which is the limit"
        )
        raise InputError("bad-recipe", message, "Split it into several recipes.")
    return merged, issues


def _rebase_prepend(prepend: object, folder: Path, childs_folder: Path) -> None:
    """Make an ancestor's relative search folders relative to the recipe that is being loaded."""
    if isinstance(prepend, dict) and folder != childs_folder:
        for name, values in prepend.items():
            prepend[name] = [
                rebased(name, value, folder, childs_folder) if isinstance(value, str) else value
                for value in (values if isinstance(values, list) else [values])
            ]


def _with_roles_folded(value: Any) -> Any:
    """Copy a value, with role names after $deps/ in lower case: $deps/cuDNN becomes $deps/cudnn."""
    if isinstance(value, dict):
        return {key: _with_roles_folded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_roles_folded(item) for item in value]
    if isinstance(value, str) and "deps" in value:
        return _BELOW_DEPS.sub(lambda found: found[1] + _folded(found[2]), value)
    return value


def _merge(parent: Table, child: Table) -> Table:
    merged = dict(parent)
    for key, value in child.items():
        both_tables = isinstance(value, dict) and isinstance(parent.get(key), dict)
        merged[key] = _merge(parent[key], value) if both_tables else value
    return merged


def _override(inherited: Table, components: Table) -> Iterator[ValidationIssue]:
    """Remove from `inherited` the components and keys that the child drops or replaces."""
    for name, component in list(components.items()):
        old = inherited.get(name)
        if component is False:
            del components[name]
            if inherited.pop(name, None) is None:
                yield ValidationIssue(("components", name), f"nothing to drop{suggestion(name, inherited)}")
        elif isinstance(component, dict) and isinstance(old, dict):
            if component.keys() & {"version", *SOURCE_KEYS}:
                inherited[name] = old = {key: old[key] for key in old if key not in SOURCE_PARTS}
            if "version" in component:
                old.pop("for_cuda", None)
            _drop_replaced_externals(old.get("externals"), component.get("externals"))
            new_build, old_build = component.get("build"), old.get("build")
            if isinstance(new_build, dict) and isinstance(old_build, dict):
                old_kind = old_build.get("kind", "script")
                if new_build.get("kind", old_kind) != old_kind:
                    del old["build"]


def _drop_replaced_externals(inherited: object, externals: object) -> None:
    """Drop each inherited entry whose source cannot stand beside the one that the child gives."""
    if not (isinstance(inherited, dict) and isinstance(externals, dict)):
        return
    for name in inherited.keys() & externals.keys():
        old, new = inherited[name], externals[name]
        has_new_source = isinstance(old, dict) and isinstance(new, dict) and new.keys() & SOURCE_KEYS
        if has_new_source and {*old, *new} & {"git", "path"}:
            del inherited[name]


def _expand_short_forms(table: Table, folder: Path) -> Iterator[ValidationIssue]:
    components: Table = {}
    for written, value in table["components"].items():
        if (name := _folded(written)) in components:
            yield ValidationIssue(
                ("components", written), f"this is a second '{name}'; roles are named in any case"
            )
        component = {"version": value} if isinstance(value, str) or type(value) is int else value
        components[name] = component
        if not isinstance(component, dict):
            continue
        _normalize_locations(component, folder)
        _normalize_indexes(component.get("pypi_options"), folder)
        version = component.get("version")
        if isinstance(version, str) and "+cuda" in version.lower() and "for_cuda" not in component:
            component["version"], component["for_cuda"] = version.lower().split("+cuda", 1)
        updates, externals = component.get("updates"), component.get("externals")
        files = [*(updates if isinstance(updates, list) else [updates])]
        for file in [*files, *(externals.values() if isinstance(externals, dict) else ())]:
            if isinstance(file, dict):
                _normalize_locations(file, folder)
        _fold_names(component, "needs", "run_needs", "role")
        build, sdists = component.get("build"), component.get("sdists")
        if isinstance(build, dict) and isinstance(libraries := build.get("libraries"), dict):
            _fold_names(libraries, *libraries)
        for sdist in sdists.values() if isinstance(sdists, dict) else ():
            if isinstance(sdist, dict):
                _fold_names(sdist, "needs")
        if (patches := component.get("patches")) is not None:
            listed = patches if isinstance(patches, list) else [patches]
            component["patches"] = [_patch(patch, folder) for patch in listed]
    table["components"] = components


def _expand_tasks(tasks: object, folder: Path) -> None:
    """Spell out `NAME = "SCRIPT"` in a table of tasks, and make each `cwd` absolute."""
    if not isinstance(tasks, dict):
        return
    for name, task in tasks.items():
        if isinstance(task, str):
            tasks[name] = {"run": task}
        elif isinstance(task, dict) and isinstance(task.get("cwd"), str):
            task["cwd"] = absolute_path(task["cwd"], folder)


def _patch(patch: object, folder: Path) -> object:
    if isinstance(patch, str):
        patch = {"url" if "://" in patch else "path": patch}
    if isinstance(patch, dict):
        _normalize_locations(patch, folder)
    return patch


def _normalize_locations(table: Table, folder: Path) -> None:
    """Rename `url` to `urls`, and make paths absolute. A path is relative to the file that states it."""
    if "url" in table and "urls" not in table:
        table["urls"] = table.pop("url")
    for key in ("path", "requirements", "prefix", "git"):
        value = table.get(key)
        is_remote = key == "git" and re.match(r"-|[^/]+:", str(value))
        if isinstance(value, str) and value and not is_remote:
            table[key] = absolute_path(value, folder)


def _normalize_indexes(options: object, folder: Path) -> None:
    """Spell out `indexes.NAME = "URL"` in a table of PyPI options, and make its paths absolute."""
    if not isinstance(options, dict):
        return
    places = [(options, "index_url")]
    indexes = options["indexes"] if isinstance(options.get("indexes"), dict) else {}
    for name, index in indexes.items():
        indexes[name] = {"url": index} if isinstance(index, str) else index
        places += [(indexes[name], key) for key in ("url", "find_links") if isinstance(indexes[name], dict)]
    for table, key in places:
        if isinstance(value := table.get(key), str) and value and not re.match(r"[^/]+:", value):
            table[key] = absolute_path(value, folder)


def absolute_path(path: str, folder: Path) -> str:
    """Resolve a recipe's path against a directory.

    The path may have ~, backslashes or either Unicode form.
    """
    if "\0" in path:
        return path
    written = os.path.normpath(folder / os.path.expanduser(path.replace("\\", "/")))
    # macOS stores accents decomposed (NFD), while editors write them composed (NFC).
    spellings = (written, *(unicodedata.normalize(form, written) for form in ("NFC", "NFD")))
    return written if written.isascii() else next(filter(os.path.lexists, spellings), written)


def _fold_names(table: Table, *keys: str) -> None:
    for key in table.keys() & keys:
        value = table[key]
        table[key] = [_folded(name) for name in value] if isinstance(value, list) else _folded(value)


def _folded(name: Any) -> Any:
    """Put role names in lower case. Each word is treated alone, since one string may list several names."""
    if not isinstance(name, str) or name == name.lower():
        return name
    return re.sub(r"[^,;\s]+", lambda word: word[0].lower() if word[0].lower() in roles() else word[0], name)
