"""Write the sample and interface.json with a released tfrecipe. README.md says how to run this."""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.compatibility.sample import ARCHIVE, INTERFACE, Sample
from tests.support.archives import Link, Program, sha256, tar
from tests.support.registries import CondaChannel, PypiIndex, wheel
from tests.support.server import Server
from tfrecipe.api.session import open_context
from tfrecipe.build.fetch import fetch_all
from tfrecipe.build.isolation import Isolation
from tfrecipe.files import remove_tree

SOURCE = tar({"top/greeting": "hello\n", "top/bin/hi": Program("#!/bin/sh\n"), "top/link": Link("greeting")})
RECIPE = """\
[components]
python.conda = ["python=3.11"]
tool.conda = ["tool"]
libs.pypi = ["lib==1"]
code = {{ git = "/sample/upstream", rev = "main" }}
notes.path = "../notes"

[components.app]
url = "{url}"
sha256 = "{sha256}"
patches = [{{ path = "fix.patch" }}]
needs = ["code", "notes"]
build.run = 'cat greeting "$deps/code/file" "$deps/notes/text" > "$out/text"; echo edition 1 | tee -a "$out/text"'

[environment]
variables.APP = "$deps/app"

[[tests]]
name = "greets"
run = 'cat "$APP/text"'
expect = "howdy"
"""
# These run in order on one copy of the sample. `run`, `shell`, `debug` and `job` print no JSON of their own.
COMMAND_LINES = [
    "lock --check",
    "check demo",
    "check tensorflow=1.8 cuda=10.1",
    "realize demo --dry-run",
    "realize demo",
    "fetch demo",
    "test demo",
    "activate demo --shell bash",
    "export demo --format requirements",
    "list",
    "why demo lib",
    "diff /sample/first.lock locks/demo.lock",
    "graph demo",
    "doctor demo",
    "inspect /sample/lib-1-py3-none-any.whl",
    "explain /sample/failure.log",
    "log demo app",
    "bundle demo /sample/again.bundle",
    "cache keygen /sample/new.key",
    "cache push demo --to /sample/new-cache --key /sample/new.key",
    "rollback demo",
    "verify",
    "gc --dry-run",
    "completion bash",
    "add demo other",
    "set demo lib=2",
    "remove demo other",
    "lock demo --check",
    "init --name new tensorflow=2.15 --prebuilt",
    "realize absent",
    "import --trust --force /sample/demo.bundle /sample/lib-1-py3-none-any.whl",
]


def write_inputs(folder, server):
    files = {
        "project/recipes/demo.toml": RECIPE.format(
            url=server.serve("/app.tgz", SOURCE), sha256=sha256(SOURCE)
        ),
        "project/recipes/fix.patch": "--- a/greeting\n+++ b/greeting\n@@ -1 +1 @@\n-hello\n+howdy\n",
        "project/notes/text": "from a path\n",
        "upstream/file": "from git\n",
        "failure.log": "ImportError: libcublas.so.9.0: cannot open shared object file: No such file or directory\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "lib-1-py3-none-any.whl").write_bytes(wheel("lib", "1"))
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@localhost"]
    for words in (["init", "--template=", "-b", "main"], ["add", "-A"], ["commit", "-m", "one"]):
        subprocess.run([*git, *words], cwd=folder / "upstream", check=True, capture_output=True)
    conda = CondaChannel(server)
    conda.package("tool", "1", files={"share/tool/prefix": f"{CondaChannel.PLACEHOLDER}\n"})
    conda.package("python", "3.11.0", files={"bin/python": "", "lib/python3.11/os.py": ""})
    PypiIndex(server).wheel("lib", "1")


def fill(sample):
    """Make two generations, a signed cache and a signed bundle."""
    project = sample.folder / "project"
    sample.cli("realize")
    shutil.copy(project / "locks/demo.lock", sample.folder / "first.lock")
    recipe = project / "recipes/demo.toml"
    recipe.write_text(recipe.read_text().replace("edition 1", "edition 2"))
    sample.cli("realize")
    (sample.folder / "public.key").write_text(sample.cli("cache", "keygen", "/sample/secret.key").out)
    sample.cli("bundle", "demo", "/sample/demo.bundle", "--outputs", "--key", "/sample/secret.key")
    sample.cli("cache", "push", "--to", "/sample/cache", "--key", "/sample/secret.key")
    (sample.folder / "secret.key").unlink()


def anonymous(member):
    # A stamp names the files of the installation that wrote it, and no other installation uses it.
    if member.name.startswith("store/cache/stamps-"):
        return None
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main(release_python, scratch):
    with open_context(scratch / "none.toml", None, home=scratch / "helper") as context:
        isolation = Isolation(context)
        fetch_all(isolation.helper_downloads, context)
        bwrap = isolation.bwrap
    with Server() as server:
        write_inputs(scratch / "made", server)
        for file in (scratch / "helper/downloads").iterdir():
            server.serve(f"/by-hash/{file.name}", file.read_bytes())
        sample = Sample(scratch / "made", bwrap, release_python, network=True)
        sample.variables |= {
            "TFRECIPE_PYPI_URL": server.url("/simple/"),
            "TFRECIPE_CONDA_URL": server.url("/channel/"),
            "TFRECIPE_HASH_MIRRORS": server.url("/by-hash"),
        }
        fill(sample)
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(sample.folder.iterdir()):
            archive.add(path, path.name, filter=anonymous)
    copy = Sample(scratch / "copy", bwrap, release_python).unpack()
    interface = copy.describe() | {"answers": {line: copy.answer(line) for line in COMMAND_LINES}}
    INTERFACE.write_text(json.dumps(interface, indent=1) + "\n")


if __name__ == "__main__":
    folder = Path(tempfile.mkdtemp())
    try:
        main(sys.argv[1], folder)
    finally:
        remove_tree(folder)
