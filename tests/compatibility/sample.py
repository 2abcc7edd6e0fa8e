"""Run tfrecipe on the sample at a fixed path, as a fixed user, on a host with fixed facts."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.support.lab import REPOSITORY, Outcome

ARCHIVE = Path(__file__).with_name("sample.tar.xz")
INTERFACE = Path(__file__).with_name("interface.json")

# A build's key holds the distribution and the glibc of the host.
_MAIN = """
import platform, sys
platform.freedesktop_os_release = lambda: {"ID": "debian", "VERSION_ID": "12"}
platform.libc_ver = lambda *_: ("glibc", "2.36")
from tfrecipe.cli import main
sys.exit(main())
"""
_DESCRIBE = """
import argparse, json, tfrecipe
from tfrecipe.cli.parser import COMMANDS, parser_for

def flags(parser, name):
    yield name, sorted(parser._option_string_actions)
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, inner in action.choices.items():
                yield from flags(inner, f"{name} {word}")

names = [name for name in tfrecipe.__all__ if hasattr(tfrecipe, name)]
print(json.dumps({"all": names, "flags": dict(flags(parser_for([*COMMANDS, "job"]), "tfrecipe"))}))
"""


class Sample:
    """A folder that tfrecipe sees as /sample. By default it runs today's code, with no network."""

    def __init__(self, folder, bwrap, release_python=None, network=False):
        self.folder, self._bwrap, self._network = folder, Path(bwrap), network
        self._python = release_python or sys.executable
        self.variables = {
            "PATH": f"/usr/bin:/bin:{self._bwrap.parent}",
            "HOME": "/sample/home",
            "LANG": "C.UTF-8",
            "TFRECIPE_HOME": "/sample/store",
            "XDG_CONFIG_DIRS": "/sample/home",
            **({} if release_python else {"PYTHONPATH": str(REPOSITORY)}),
        }

    def unpack(self):
        with tarfile.open(ARCHIVE) as archive:
            # The store's absolute links and read-only modes are part of the sample.
            archive.extraction_filter = lambda member, _: member
            archive.extractall(self.folder)
        return self

    def cli(self, *words, code=0, cwd="project", **variables):
        return self._run([_MAIN, *words], cwd, variables).expect(code)

    def describe(self):
        """Return the names in `tfrecipe.__all__`, and the flags of each command."""
        return self._run([_DESCRIBE], "project", {}).expect(0).json

    def _run(self, arguments, cwd, variables):
        (self.folder / cwd).mkdir(exist_ok=True)
        command = [self._bwrap, "--unshare-user", "--uid", "1000", "--gid", "1000"]
        command += ["--unshare-uts", "--hostname", "sample", *([] if self._network else ["--unshare-net"])]
        for path in Path("/").iterdir():
            command += (
                ["--symlink", path.readlink(), path] if path.is_symlink() else ["--dev-bind", path, path]
            )
        command += ["--bind", self.folder, "/sample", "--chdir", f"/sample/{cwd}"]
        done = subprocess.run(
            [*command, self._python, "-c", *arguments],
            env=self.variables | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        return Outcome(done.returncode, done.stdout, done.stderr)

    def answer(self, line):
        """Run a command with --json, and return its exit status and the keys that it printed."""
        outcome = self.cli(*line.split(), "--json", code=None)
        keys = set(_key_paths(json.loads(outcome.out)))
        if line.startswith("doctor"):
            # The rest of its answer, and its exit status, depend on the machine.
            return {
                "exit": None,
                "keys": sorted(key for key in keys if "[]" not in key and key.count(".") < 2),
            }
        return {"exit": outcome.code, "keys": sorted(keys)}


def _key_paths(value, prefix=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield (path := f"{prefix}.{key}".removeprefix("."))
            yield from _key_paths(inner, path)
    elif isinstance(value, list):
        for inner in value:
            yield from _key_paths(inner, f"{prefix}[]")
