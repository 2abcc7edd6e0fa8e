"""Implement the `wheel` build kind, which builds a Python source tree with the recipe's Python."""

import json
import shlex
import tomllib
from pathlib import Path

from tfrecipe.build.kinds.backend_requires import ASK_BACKEND, run_with_requirements
from tfrecipe.build.kinds.editable import ProjectTree, make_editable
from tfrecipe.build.shell import Shell
from tfrecipe.errors import BuildError
from tfrecipe.lockfile.builds import WheelBuild

_ASKS_BACKEND_SINCE = 2
# This must run on every Python from 2.7 on, which rules out the maintained build frontends.
_FRONTEND = """\
import importlib, json, os, sys

job = json.loads(sys.argv[1])
sys.path[0:1] = [os.path.abspath(folder) for folder in job["path"]]
if not job["backend"]:
    import setuptools.dist  # teaches a plain distutils setup.py the bdist_wheel command
    sys.path.insert(0, os.getcwd())
    sys.argv = ["setup.py", "bdist_wheel", "--dist-dir", os.environ["out"]]
    with open("setup.py", "rb") as setup:
        code = compile(setup.read().replace(b"\\r\\n", b"\\n"), "setup.py", "exec")
    __file__ = os.path.abspath("setup.py")
    exec(code)
else:
    module, _, attribute = job["backend"].partition(":")
    backend = importlib.import_module(module)
    for name in filter(None, attribute.split(".")):
        backend = getattr(backend, name)
    backend.build_wheel(os.environ["out"], job["settings"] or None)
"""


def run(build: WheelBuild, shell: Shell) -> None:
    """Build a wheel into $out with the source's own build backend, or else with its setup.py."""
    workspace = shell.workspace
    backend, path = _backend(workspace.src.path / (build.subdirectory or ""), workspace.step.name)
    if not backend and build.config_settings:
        backend = "setuptools.build_meta:__legacy__"
    job = json.dumps({"backend": backend, "path": path, "settings": build.config_settings})
    # Left alone, native builds take every core of the machine, or one.
    share = 'export MAKEFLAGS="${MAKEFLAGS:--j$jobs}" CMAKE_BUILD_PARALLEL_LEVEL="$jobs" MAX_JOBS="$jobs"'
    if build.subdirectory:
        share += f"\ncd {shlex.quote(f'./{build.subdirectory}')}"
    tree = ProjectTree(workspace.src.path) if workspace.step.project_folder else None
    building = shlex.join(["python", workspace.write_tool("build_wheel.py", _FRONTEND), job])
    if (workspace.step.node.builder or 0) >= _ASKS_BACKEND_SINCE:
        # Without a sandbox, setuptools would otherwise fetch `setup_requires` unlocked.
        share += "\nexport PIP_NO_INDEX=1"
        asking = shlex.join(["python", workspace.write_tool("ask_backend.py", ASK_BACKEND), job])
        run_with_requirements(f"{share}\n{asking}", f"{share}\n{building}", shell)
    else:
        shell.run(f"{share}\n{building}")
    if tree:
        make_editable(workspace.out.path, tree, workspace.step.name)


def _backend(source: Path, name: str) -> tuple[str | None, list[str]]:
    system = {}
    if (pyproject := source / "pyproject.toml").is_file():
        try:
            system = tomllib.loads(pyproject.read_text(encoding="utf-8-sig")).get("build-system", {})
        except ValueError as error:
            raise BuildError("build-failed", f"{name}: pyproject.toml: {error}", "Correct it.") from error
    if backend := system.get("build-backend"):
        return backend, system.get("backend-path", [])
    if (source / "setup.py").is_file():
        return None, []
    if pyproject.is_file():
        return "setuptools.build_meta", []
    message = f"{name} has neither pyproject.toml nor setup.py at the top of its source"
    raise BuildError("build-failed", message, "Check the source, or use a `script` build.")
