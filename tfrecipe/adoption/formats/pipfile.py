"""Reads Pipenv's Pipfile and Pipfile.lock."""

import json
import tomllib
from collections.abc import Mapping
from typing import Any

from tfrecipe.adoption.declaration import Declaration
from tfrecipe.adoption.formats.tables import add_index, add_package


def read(declaration: Declaration) -> None:
    """Read a Pipfile's packages, Python and indexes."""
    document = tomllib.loads(declaration.text)
    _read_settings(declaration, document.get("requires", {}), document.get("source", ()))
    for name, entry in document.get("packages", {}).items():
        add_package(declaration, name, entry)
    declaration.omit_group("dev-packages", document.get("dev-packages", ()))


def read_lock(declaration: Declaration) -> None:
    """Read a Pipfile.lock's packages, Python and indexes."""
    document = json.loads(declaration.text)
    meta, packages = document.get("_meta", {}), document["default"]
    _read_settings(declaration, meta.get("requires", {}), meta.get("sources", ()))
    for name, entry in packages.items():
        add_package(declaration, name, entry)
    declaration.omit_group("develop", (name for name in document.get("develop", ()) if name not in packages))
    declaration.frozen = True


def _read_settings(declaration: Declaration, requires: Mapping[str, str], sources: Any) -> None:
    for key in ("python_full_version", "python_version"):
        if key in requires:
            declaration.require_python(requires[key], declaration.where(key))
    for source in sources:
        add_index(declaration, source)
