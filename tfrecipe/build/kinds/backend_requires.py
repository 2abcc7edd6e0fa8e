"""Ask a Python build backend what else it needs, and compare that with what the build was given."""

import json
from collections.abc import Iterator
from contextlib import suppress

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tfrecipe.build.shell import Shell
from tfrecipe.catalog import read_data
from tfrecipe.errors import BuildError
from tfrecipe.lockfile.node_names import generated_for
from tfrecipe.prefix.python import TargetPython
from tfrecipe.text import format_list

BUILD_REQUIRES = "build-requires"
_MARK = "tfrecipe-backend-requires: "
# This must run on every Python from 2.7 on. Any other failure is left for the build itself to report.
ASK_BACKEND = f"""\
import importlib, json, os, re, sys

job = json.loads(sys.argv[1])
sys.path[0:1] = [os.path.abspath(folder) for folder in job["path"]]
answer = {{"requires": [], "module": None}}
try:
    module, _, attribute = (job["backend"] or "setuptools.build_meta:__legacy__").partition(":")
    backend = importlib.import_module(module)
    for name in filter(None, attribute.split(".")):
        backend = getattr(backend, name)
    if hasattr(backend, "get_requires_for_build_wheel"):
        specs = backend.get_requires_for_build_wheel(job["settings"] or None)
        answer["requires"] = [str(spec) for spec in specs]
except ImportError as error:
    answer["module"] = "".join(re.findall(r"^No module named '?(\\w+)", str(error)))
except (Exception, SystemExit):
    pass
sys.stdout.write("\\n{_MARK}" + json.dumps(answer) + "\\n")
"""


def require_backend_requirements(script: str, shell: Shell) -> None:
    """Run a script that calls `ASK_BACKEND`, and raise `BuildError` if the lock lacks what is asked for.

    The error's `requires` lists what is missing, so that it can be locked.
    """
    shell.succeeds(script)
    answers = [line.removeprefix(_MARK) for line in shell.output.splitlines() if line.startswith(_MARK)]
    asked: list[str] = []
    with suppress(IndexError, ValueError):
        answer = json.loads(answers[-1])
        imported = read_data("python-packaging")["undeclared_imports"].get(answer["module"])
        asked = [*answer["requires"], *filter(None, [imported])]
    if missing := sorted(set(_unmet(asked, shell))):
        name = shell.workspace.step.name
        raise BuildError(
            BUILD_REQUIRES,
            f"the build of {name} also needs {format_list(missing)}, which the lock lacks",
            "Run `tfrecipe realize` once on this machine, with a network and without --locked, "
            f"or list them as `sdists.{generated_for(name)}.build_requires`.",
            component=name,
            requires=missing,
        )


def _unmet(specs: list[str], shell: Shell) -> Iterator[str]:
    workspace = shell.workspace
    assert workspace.lock.python
    python = TargetPython(workspace.lock.python.version, workspace.lock.target.glibc)
    # Where two components hold a project, the interpreter's copy is the last on the search path.
    roots = sorted(workspace.needs, key=lambda root: root.node.role != "python")
    held = {project: version for root in roots for project, version in root.node.distributions()}
    for spec in specs:
        with suppress(InvalidRequirement):
            requirement = Requirement(spec)
            project = canonicalize_name(requirement.name)
            version = held.get(project)
            fits = project in held and (
                not version or requirement.specifier.contains(version, prereleases=True)
            )
            if python.applies(requirement) and not fits and not requirement.url:
                yield str(requirement)
