"""Reads pyproject.toml: the standard [project] table, and Poetry's own."""

import tomllib
from collections.abc import Mapping
from typing import Any

from tfrecipe.adoption.declaration import Declaration
from tfrecipe.adoption.formats.requirements import include
from tfrecipe.adoption.formats.tables import add_index, add_package, pep_440


def read(declaration: Declaration) -> None:
    """Read a project's name, Python and dependencies."""
    document = tomllib.loads(declaration.text)
    project, tools = document.get("project", {}), document.get("tool", {})
    poetry = tools.get("poetry", {})
    declaration.project = project.get("name") or poetry.get("name")
    # Without a build system, [project] usually only lists an application's dependencies.
    declaration.is_package = bool(
        declaration.project and "build-system" in document and poetry.get("package-mode", True)
    )
    if python := project.get("requires-python"):
        declaration.require_python(python, declaration.where("requires-python"))
    declaration.require_all(project.get("dependencies", ()))
    files = tools.get("setuptools", {}).get("dynamic", {}).get("dependencies", {}).get("file", ())
    for file in [files] if isinstance(files, str) else files:
        folder = (declaration.repository.root / declaration.file).parent
        include(declaration, folder / file, declaration.where(file))
    groups = project.get("optional-dependencies", {}) | document.get("dependency-groups", {})
    for label, specs in groups.items():
        declaration.omit_group(label, (spec for spec in specs if isinstance(spec, str)))
    _read_poetry(declaration, poetry)


def _read_poetry(declaration: Declaration, poetry: Mapping[str, Any]) -> None:
    for name, entries in poetry.get("dependencies", {}).items():
        for entry in entries if isinstance(entries, list) else [entries]:
            if name == "python":
                declaration.require_python(pep_440(entry), declaration.where(name))
            elif isinstance(entry, dict) and entry.get("optional"):
                declaration.omit_group("extras", [name])
            else:
                add_package(declaration, name, entry)
    declaration.omit_group("dev-dependencies", poetry.get("dev-dependencies", ()))
    for label, group in poetry.get("group", {}).items():
        declaration.omit_group(label, group.get("dependencies", ()))
    for source in poetry.get("source", ()):
        add_index(declaration, source)
