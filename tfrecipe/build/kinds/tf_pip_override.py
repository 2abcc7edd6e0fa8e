"""Replace the pip run in TensorFlow's workspace, from 2.14 on, with the locked packages."""

import json
import re

from tfrecipe.build.workspace import Workspace
from tfrecipe.prefix.python import site_folder

# The packages themselves reach every action through PYTHONPATH, so their targets can be empty.
_REQUIREMENTS = """\
def _package(context):
    if context.attr.headers:
        context.symlink(context.attr.headers, "include")
    context.file("BUILD", '''
package(default_visibility = ["//visibility:public"])
py_library(name = "pkg")
cc_library(name = "numpy_headers", hdrs = glob(["include/**/*.h"]), includes = ["include"])
''')

_repository = repository_rule(_package, attrs = {{"headers": attr.string()}})

def requirement(name):
    return "@pypi_" + name.lower().replace("-", "_").replace(".", "_") + "//:pkg"

def install_deps(**options):
    for name, headers in {packages}.items():
        _repository(name = "pypi_" + name, headers = headers)
"""


def override_flags(workspace: Workspace) -> list[str]:
    """Write a stand-in for the @pypi repository, and return the flag that makes Bazel use it.

    A source that does not load @pypi needs no flag.
    """
    source, python = workspace.src.path, workspace.lock.python
    if not python or not any(b'"@pypi//' in file.read_bytes() for file in source.glob("WORKSPACE")):
        return []
    listed = "".join(file.read_text(errors="replace") for file in source.glob("requirements_lock*.txt"))
    names = re.findall(r"^([\w.-]+)(?:\[.*\])?==", listed, re.MULTILINE)
    packages = dict.fromkeys(sorted({re.sub(r"[.-]", "_", name.lower()) for name in names}), "")
    places = [f"{site_folder(python.minor)}/numpy/{core}/include" for core in ("_core", "core")]
    packages["numpy"] = next((folder for need in workspace.needs for folder in need.folders(*places)), "")
    for empty in ("WORKSPACE", "BUILD"):
        workspace.write_tool(f"pypi/{empty}", "")
    workspace.write_tool("pypi/requirements.bzl", _REQUIREMENTS.format(packages=json.dumps(packages)))
    return [f"--override_repository=pypi={workspace.tools.seen_at}/pypi"]
