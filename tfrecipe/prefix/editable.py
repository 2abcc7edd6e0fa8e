"""Installs an editable project: the files that lead Python from an environment to the project's folder.

The build of an editable project leaves a wheel without the project's own files, and a `Layout` that says
where those are. PEP 660 is not used, because it needs the real folder at build time, and a backend that
Python 2.7 does not have.
"""

import json
import os
import re
import shlex
from pathlib import Path

import attrs

from tfrecipe.prefix.python import site_folder
from tfrecipe.schema.converter import converter

# The folder in a result that holds both. A wheel at the top would be taken for a whole one.
FOLDER, LAYOUT = "editable", "layout.json"

# For every Python from 2.7 on.
_FINDER = '''\
"""Finds the modules of an editable project that are not where their names say."""
import os, sys

HERE = os.path.dirname(os.path.abspath(__file__))
FILES = {%s}


class Finder(object):
    def find_spec(self, name, path=None, target=None):
        if name in FILES:
            from importlib.util import spec_from_file_location
            return spec_from_file_location(name, FILES[name])

    def find_module(self, name, path=None):
        return self if name in FILES else None

    def load_module(self, name):
        import imp
        file = FILES[name]
        if file.endswith("/__init__.py"):
            return imp.load_package(name, os.path.dirname(file))
        return (imp.load_source if file.endswith(".py") else imp.load_dynamic)(name, file)


sys.meta_path.insert(0, Finder())
'''


@attrs.frozen(kw_only=True)
class Script:
    """Locates one of a project's scripts, and names the program in its first line."""

    path: str
    interpreter: str


@attrs.frozen(kw_only=True)
class Layout:
    """Says where a project keeps what its wheel would hold. Paths are relative to the project's folder."""

    dist_info: str
    # The folders for sys.path.
    roots: tuple[str, ...] = ()
    # By module name: the __init__.py of each package whose folder has another name.
    renamed: dict[str, str] = attrs.Factory(dict)
    # By module name: each file that the build generated, relative to site-packages.
    generated: dict[str, str] = attrs.Factory(dict)
    scripts: dict[str, Script] = attrs.Factory(dict)


def hook_name(dist_info: str) -> str:
    """Return the name of the project's .pth file and finder, and the start of its generated files' folder."""
    return "_editable_" + re.sub(r"\W", "_", dist_info.partition("-")[0])


def editable_files(result: Path, folder: Path, minor: str) -> dict[str, bytes]:
    """Return the files that tie a build's result to the project in `folder`, by their names in a prefix."""
    layout = converter.structure(json.loads((result / FOLDER / LAYOUT).read_bytes()), Layout)
    site, hook = site_folder(minor), hook_name(layout.dist_info)

    def literal(path: Path | str) -> str:
        return repr(os.fsencode(path)) if minor.startswith("2.") else f"os.fsdecode({os.fsencode(path)!r})"

    # Editors read a plain line, but Python decodes it by the locale.
    lines = [
        root if re.fullmatch(r"[ -~]*[!-~]", root) else f"import os, sys; sys.path.append({literal(root)})"
        for root in (str(folder / root) for root in layout.roots)
    ]
    origin = {"url": folder.as_uri(), "dir_info": {"editable": True}}
    files = {f"{site}/{layout.dist_info}/direct_url.json": json.dumps(origin)}
    modules = {name: literal(folder / path) for name, path in layout.renamed.items()}
    modules |= {name: f"os.path.join(HERE, {literal(path)})" for name, path in layout.generated.items()}
    if modules:
        files[f"{site}/{hook}.py"] = _FINDER % ", ".join(f"{name!a}: {at}" for name, at in modules.items())
        lines.append(f"import {hook}")
    files[f"{site}/{hook}.pth"] = "".join(f"{line}\n" for line in lines)
    for name, script in layout.scripts.items():
        path = folder / script.path
        files[f"bin/{name}"] = (
            f"#!/usr/bin/env python\nimport os, runpy\nrunpy.run_path({literal(path)}, run_name='__main__')\n"
            if "python" in script.interpreter
            else f'#!/bin/sh\nexec {shlex.join([*script.interpreter.split(), str(path)])} "$@"\n'
        )
    return {name: os.fsencode(text) for name, text in files.items()}
