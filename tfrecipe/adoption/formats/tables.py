"""Converts the tables in which Poetry, Pipenv and lock files describe a package to pip's spelling."""

import re
from collections.abc import Mapping
from typing import Any

from tfrecipe.adoption.declaration import Declaration
from tfrecipe.net.simple_index import public_index_url
from tfrecipe.recipe.pypi_options import PackageIndex, PypiOptions
from tfrecipe.schema.types import PARSERS, IndexLocation, Name

_MARKER_KEYS = ("sys_platform", "os_name", "platform_system", "platform_machine", "python_version")


def add_package(declaration: Declaration, name: str, entry: str | Mapping[str, Any], where: str = "") -> None:
    """Add a package that is given by its bounds, or by a table with bounds, a git URL, a URL or a path."""
    table = {"version": entry} if isinstance(entry, str) else entry
    where = where or declaration.where(name)
    head = name + (f"[{','.join(table['extras'])}]" if table.get("extras") else "")
    if git := table.get("git"):
        rev = next((table[key] for key in ("ref", "rev", "tag", "branch") if key in table), None)
        text = f"{head} @ git+{git.removeprefix('git+')}" + (f"@{rev}" if rev else "")
        text += f"#subdirectory={table['subdirectory']}" if table.get("subdirectory") else ""
    elif place := table.get("url") or table.get("file") or table.get("path"):
        text = f"{head} @ {place}"
    else:
        text = head + pep_440(table.get("version", "*"))
    markers = [table.get("markers"), *(f"{key} {table[key]}" for key in _MARKER_KEYS if key in table)]
    markers += [f'sys_platform == "{table["platform"]}"'] if "platform" in table else []
    for bound in filter(None, pep_440(table.get("python", "*")).split(",")):
        markers.append(re.sub(r"([<>=!~]+)(.*)", r'python_full_version \1 "\2"', bound))
    if marker := " and ".join(f"({marker})" for marker in markers if marker):
        text += f" ; {marker}"
    declaration.require(
        text, where, editable="path" in table and bool(table.get("editable") or table.get("develop"))
    )


def pep_440(constraint: str) -> str:
    """Convert Poetry's bounds, such as ^1.2 or ~1.2, to PEP 440's. Of alternatives, the last is taken."""
    bounds = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*v?(\d[\w.*+!-]*)", constraint.split("|")[-1]):
        if operator in ("^", "~"):
            parts = [int(part) for part in re.findall(r"(?:^|\.)(\d+)", version)[:3]]
            first_nonzero = next((place for place, part in enumerate(parts) if part), len(parts) - 1)
            place = first_nonzero if operator == "^" else min(1, len(parts) - 1)
            bounds += [f">={version}", "<" + ".".join(map(str, [*parts[:place], parts[place] + 1]))]
        else:
            bounds.append(("==" if operator in ("", "=") else operator) + version)
    return ",".join(bounds)


def add_index(declaration: Declaration, source: Mapping[str, Any]) -> None:
    """Add a package index, unless it is PyPI under any of its addresses."""
    url, name = source.get("url"), re.sub("[^a-z0-9]+", "-", source.get("name", "extra").lower())
    if url and name != "pypi" and url.rstrip("/") != public_index_url().rstrip("/"):
        index = PackageIndex(url=IndexLocation(PARSERS[IndexLocation](url)))
        declaration.options = declaration.options.merged_with(PypiOptions(indexes={Name(name): index}))
