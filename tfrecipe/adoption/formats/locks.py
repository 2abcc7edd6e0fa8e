"""Reads the versions in poetry.lock, uv.lock and pylock.toml."""

import tomllib
from collections.abc import Mapping
from typing import Any

from tfrecipe.adoption.declaration import Declaration
from tfrecipe.adoption.formats.tables import add_index, add_package, pep_440


def read_poetry(declaration: Declaration) -> None:
    """Read the main group of a poetry.lock."""
    document = tomllib.loads(declaration.text)
    _start(declaration, pep_440(document.get("metadata", {}).get("python-versions", "*")), "python-versions")
    others = []
    for package in document.get("package", ()):
        if package.get("optional") or "main" not in package.get("groups", [package.get("category", "main")]):
            others.append(package["name"])
            continue
        source, markers = package.get("source", {}), package.get("markers")
        kind = source.get("type")
        table = {"markers": markers.get("main") if isinstance(markers, dict) else markers}
        if kind == "git":
            rev = source.get("resolved_reference") or source["reference"]
            table |= {"git": source["url"], "rev": rev, "subdirectory": source.get("subdirectory")}
        elif kind in ("url", "file", "directory"):
            table["url"] = source["url"]
        elif source:
            add_index(declaration, {"name": source.get("reference", "extra"), "url": source["url"]})
        _add(declaration, package, table)
    declaration.omit_group("of development and extras", others)


def read_uv(declaration: Declaration) -> None:
    """Read a uv.lock. Its versions bound what pyproject.toml asks for, since it covers every platform."""
    document = tomllib.loads(declaration.text)
    _start(declaration, document.get("requires-python", ""), "requires-python")
    packages = document.get("package", ())
    waiting: list[tuple[Mapping[str, Any], str, tuple[str, ...]]] = [
        (p, "", ()) for p in packages if "." in (p["source"].get("editable"), p["source"].get("virtual"))
    ]
    reached: dict[int, tuple[Mapping[str, Any], set[str]]] = {}
    seen = set()
    while waiting:
        package, marker, extras = waiting.pop(0)
        if (key := (id(package), marker, extras)) in seen:
            continue
        seen.add(key)
        reached.setdefault(id(package), (package, set()))[1].add(marker)
        optional = package.get("optional-dependencies", {})
        for edge in (*package.get("dependencies", ()), *(e for x in extras for e in optional.get(x, ()))):
            waiting += [
                (other, edge.get("marker", marker), tuple(edge.get("extra", ())))
                for other in packages
                if other["name"] == edge["name"] and edge.get("version") in (None, other.get("version"))
            ]
    for package, markers in reached.values():
        source = package["source"]
        table = {"markers": "" if "" in markers else " or ".join(f"({m})" for m in sorted(markers))}
        if "git" in source:
            table |= {"git": source["git"].split("#")[0].split("?")[0], "rev": source["git"].split("#")[-1]}
        elif "registry" in source:
            add_index(declaration, {"url": source["registry"]})
        else:
            table["url"] = next(iter(source.values()))
        _add(declaration, package, table)
    declaration.omit_group("of development and extras", (p["name"] for p in packages if id(p) not in reached))


def read_pylock(declaration: Declaration) -> None:
    """Read a pylock.toml (PEP 751)."""
    document = tomllib.loads(declaration.text)
    _start(declaration, document.get("requires-python", ""), "requires-python")
    for package in document["packages"]:
        table = {"markers": package.get("marker")}
        if vcs := package.get("vcs"):
            table |= {"git": vcs["url"], "rev": vcs["commit-id"], "subdirectory": vcs.get("subdirectory")}
        elif place := package.get("directory") or package.get("archive"):
            table["url"] = place.get("url") or place["path"]
        add_index(declaration, {"url": package.get("index")})
        _add(declaration, package, table)


def _start(declaration: Declaration, python: str, key: str) -> None:
    declaration.frozen = True
    if python:
        declaration.require_python(python, declaration.where(key))


def _add(declaration: Declaration, package: Mapping[str, Any], table: Mapping[str, Any]) -> None:
    name = package["name"]
    before = declaration.text.partition(f'\nname = "{name}"')[0]
    where = f"{declaration.file}:{before.count(chr(10)) + 2}" if before != declaration.text else ""
    add_package(declaration, name, {"version": package.get("version", "*"), **table}, where)
