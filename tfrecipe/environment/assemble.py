"""Assemble an environment: one prefix whose files name its own path, and no path of the sandbox.

bin/, lib/, ...   the main group's conda packages, and every Python package
groups/GROUP/     the conda packages of each other group
deps/NAME         each component
driver/           for libraries that link libcuda: links to the host's, and a stub
"""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from tfrecipe.build.plan import Plan, Step
from tfrecipe.catalog.roles import NVIDIA_ROLES
from tfrecipe.environment import cuda, libcuda
from tfrecipe.environment.generations import keep_lock
from tfrecipe.files import first_line, overlapping_blocks, replace_first_line
from tfrecipe.lockfile.keys import Inputs, key_of
from tfrecipe.lockfile.model import MAIN_GROUP, Python
from tfrecipe.lockfile.pins import CondaPin, PypiPin
from tfrecipe.prefix.editable import editable_files
from tfrecipe.prefix.overlay import overlay, place
from tfrecipe.prefix.python import site_folder, site_script
from tfrecipe.prefix.search_paths import Root
from tfrecipe.prefix.wheels import installed_wheels_of
from tfrecipe.store.manifest import LINK
from tfrecipe.store.module_times import date_modules
from tfrecipe.store.placeholder import DEPS, require_searchable, room_left
from tfrecipe.store.store import Entry, StagingDir, Store

# Part of an environment's key. Raising it assembles environments anew and rebuilds nothing.
_REVISION = 3
_NEED = re.compile(re.escape(DEPS) + r"/([\w.+@-]+)")
# Kernels before 5.1 read no more of a script's first line.
_LONGEST_SHEBANG = 127
# What pip answers to an install, even root's, which no permission would stop.
_READ_ONLY = """\
[externally-managed]
Error=tfrecipe's environments are read-only. Add the package to the recipe, or make a
 virtualenv on top: python -m venv --system-site-packages FOLDER
"""
# Without this script, the next pip on PATH would silently install into some other Python.
_NO_PIP = """\
#!/bin/sh
echo "error: this environment is read-only, and has no pip." >&2
echo "hint: Run 'tfrecipe add PACKAGE', then 'tfrecipe realize'." >&2
exit 1
"""


class Assembly:
    """An assembly merges a plan's results into one store entry, the environment."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self.store = store
        self._lock = plan.lock
        self.steps = [plan.steps[name] for name in plan.lock.environment.components]
        python = plan.lock.python
        self.python = python if python and python.component in plan.lock.environment.components else None
        self._interpreter = plan.steps[self.python.component] if self.python else None
        self.inputs: Inputs = {
            "environment": {step.name: [step.entry.key, step.node.group] for step in self.steps},
            "python": self.python and self.python.minor,
            "home": str(store.home),
            "revision": _REVISION,
        }
        if folders := {step.name: str(step.project_folder) for step in self.steps if step.project_folder}:
            self.inputs["editable"] = folders
        self.entry = store.entry(key_of(self.inputs), "env")
        self.path = self.entry.path
        require_searchable(store.home)
        for folder in ("deps", *filter(None, map(self.prefix_of, self.steps))):
            room_left(str(self.path / folder))

    def make(self) -> None:
        """Assemble the environment unless the store has it, and keep a copy of its lock."""
        self.store.make(self.entry, self._fill, {"inputs": self.inputs})
        keep_lock(self._lock, self.store)

    def roots(self) -> list[Root]:
        """List the components, each at its path in the environment."""
        roots = []
        for step in self.steps:
            prefix = self.prefix_of(step)
            path = self.path / (f"deps/{step.name}" if prefix is None else prefix)
            roots.append(Root(step.node, path, str(path)))
        return roots

    def conda_prefixes(self) -> list[Path]:
        """List the folder of each conda group, with the main group's last."""
        groups = {self.prefix_of(step) or "" for step in self.steps if isinstance(step.node.source, CondaPin)}
        return [self.path / prefix for prefix in sorted(groups, reverse=True)]

    @property
    def python_prefix(self) -> str:
        """Return the subfolder for Python packages: conda's prefix, or the top for a virtualenv."""
        return (self._interpreter and self.prefix_of(self._interpreter)) or ""

    def prefix_of(self, step: Step) -> str | None:
        """Return the folder that a component is merged into, or None if the component stays separate."""
        if isinstance(step.node.source, CondaPin):
            return "" if step.node.group == MAIN_GROUP else f"groups/{step.node.group}"
        return self.python_prefix if isinstance(step.node.source, PypiPin) else None

    def _fill(self, staging: StagingDir) -> None:
        with self.store.reporter.task("assemble", "the environment"):
            (staging.path / "deps").mkdir()
            # Python packages lie over conda's, and built wheels over both.
            for step in sorted(self.steps, key=lambda step: not isinstance(step.node.source, CondaPin)):
                self._add(step, staging)
            if self.python:
                self._add_python(self.python, staging)
            for step in self.steps:
                if step.node.role == "cuda" and (prefix := self.prefix_of(step)) is not None:
                    cuda.link_libdevice(staging.path / prefix)
            libcuda.provide(staging.path, self._entries())

    def _entries(self) -> dict[Entry, bool]:
        """Map each entry in the environment to whether it is NVIDIA's."""
        entries = {step.entry: step.node.role in NVIDIA_ROLES for step in self.steps if not step.found}
        return entries | dict.fromkeys(self.built_wheels(), False)

    def built_wheels(self) -> list[Entry]:
        """List the installed form of each wheel that a component holds."""
        if not self.python:
            return []
        minor = self.python.minor
        return [
            wheel
            for step in self.steps
            for wheel in installed_wheels_of(step.entry, minor, self.store, bool(step.project_folder))
        ]

    def _add(self, step: Step, staging: StagingDir) -> None:
        link, prefix = staging.path / "deps" / step.name, self.prefix_of(step)
        if step.found:
            link.symlink_to(step.found.prefix)
        elif prefix is None:
            date_modules(step.path, step.entry.manifest)  # An older release may have stored it.
            place(step.entry, staging, f"deps/{step.name}", self._moves())
            self._warn_of_missing_dependencies(step)
        else:
            own = (
                {f"{DEPS}/{step.name}": str(self.path / prefix)}
                if isinstance(step.node.source, CondaPin)
                else {}
            )
            overlay(step.entry, staging, prefix, own | self._moves())
            link.symlink_to(Path("..", prefix))

    def _moves(self) -> dict[str, str]:
        return {DEPS: str(self.path / "deps")}

    def _add_python(self, python: Python, staging: StagingDir) -> None:
        for wheel in self.built_wheels():
            overlay(wheel, staging, self.python_prefix, self._moves())
        for step in self.steps:
            self._link_project(step, python, staging.path / self.python_prefix)
        assert self._interpreter
        if not isinstance(self._interpreter.node.source, CondaPin):
            self._add_virtualenv(self._interpreter, python, staging)
        elif (library := staging.path / self.python_prefix / f"lib/python{python.minor}").is_dir():
            (library / "EXTERNALLY-MANAGED").unlink(missing_ok=True)
            (library / "EXTERNALLY-MANAGED").write_text(_READ_ONLY)
        for script in (staging.path / self.python_prefix).glob("bin/*"):
            if script.is_file() and not script.is_symlink():
                _bind_to_python(script, self.path / self.python_prefix / "bin")
        for name in ("pip", f"pip{python.minor[0]}"):
            if not os.path.lexists(pip := staging.path / self.python_prefix / "bin" / name):
                pip.write_text(_NO_PIP)
                pip.chmod(0o755)

    def _link_project(self, step: Step, python: Python, prefix: Path) -> None:
        """Lead Python to an editable project's folder. Do nothing for any other step."""
        files = editable_files(step.path, step.project_folder, python.minor) if step.project_folder else {}
        for name, content in files.items():
            (path := prefix / name).parent.mkdir(exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(content)
            path.chmod(0o755 if name.startswith("bin/") else 0o644)

    def _add_virtualenv(self, step: Step, python: Python, staging: StagingDir) -> None:
        """Create a virtualenv for an interpreter that is the host's, or was built from source."""
        own = self.path / f"deps/{step.name}/bin/python{python.minor}"
        program = step.found.program.resolve() if step.found and step.found.program else own
        (staging.path / "bin").mkdir(exist_ok=True)
        for name in ("python", f"python{python.minor[0]}", f"python{python.minor}"):
            (staging.path / "bin" / name).unlink(missing_ok=True)
            (staging.path / "bin" / name).symlink_to(program)
        (staging.path / "pyvenv.cfg").write_bytes(
            os.fsencode(f"home = {program.parent}\ninclude-system-site-packages = false\n")
        )
        if python.minor.startswith("2."):  # which knows no pyvenv.cfg
            (staging.path / "site").mkdir()
            (staging.path / "site/sitecustomize.py").write_text(
                site_script([str(self.path / site_folder(python.minor))])
            )

    def _warn_of_missing_dependencies(self, step: Step) -> None:
        """Warn of links and scripts that refer to a component which the environment lacks.

        Compiled files are skipped, because they often name a dependency only in their debugging data.
        """
        held = {other.name for other in self.steps}
        absent = {}
        for name, item in step.entry.manifest.items():
            if item.names_deps:
                needs = _NEED.findall(item.content) if item.kind == LINK else _named_in(step.path / name)
                for need in needs:
                    if need not in held:
                        absent[need] = name
        for need, name in absent.items():
            self.store.reporter.warn(
                f"{step.name}: {name} refers to {need}, which the environment lacks; add it to `run_needs`"
            )


def _named_in(path: Path) -> Iterator[str]:
    """Yield the components whose paths a script names, and nothing for any other file."""
    if first_line(path).startswith(b"#!"):
        last: list[str] = []
        for block in overlapping_blocks(path, 4 * len(DEPS)):
            text = os.fsdecode(block)
            # A name at the end of a block may be cut off. Unless the file ends there, the next block has it.
            found = list(_NEED.finditer(text))
            yield from (match[1] for match in found if match.end() < len(text))
            last = [match[1] for match in found if match.end() == len(text)]
        yield from last


def _bind_to_python(script: Path, folder: Path) -> None:
    """Point a script's shebang at the environment's Python, so that it works with no PATH set up."""
    first = first_line(script)
    found = re.fullmatch(
        rb"#! ?(?:/usr/bin/env |%s/)(python[\d.]*)\s*" % re.escape(os.fsencode(folder)), first
    )
    if not found or not os.path.lexists(script.with_name(found[1].decode())):
        return
    replace_first_line(script, shebang(str(folder / found[1].decode())))


def shebang(python: str) -> bytes:
    """Return a shebang for an interpreter, going through sh if its path is too long or has whitespace."""
    line = os.fsencode(f"#!{python}\n")
    if len(line) > _LONGEST_SHEBANG or re.search(r"\s", python):
        # To sh, the second line runs Python. To Python it is a comment, so a docstring may follow.
        line = os.fsencode(
            f'#!/bin/sh\n\f# 2>/dev/null; exec {shlex.quote(python)} "$0" "$@" # coding: utf-8\n'
        )
    return line
