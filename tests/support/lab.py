"""A project folder and the real command line."""

import json
import os
import subprocess
import sys
import textwrap
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.error_codes import MARKER, recording_codes
from tfrecipe.cli import main

REPOSITORY = Path(__file__).resolve().parents[2]
TFRECIPE = [sys.executable, "-m", "tfrecipe"]
PYTHON_MINOR = "{}.{}".format(*sys.version_info)
# A component for the interpreter that runs the tests, which needs no download.
HOST_PYTHON = f'python = {{ host = true, version = "{PYTHON_MINOR}", prefix = "{sys.base_prefix}" }}'


@dataclass
class Outcome:
    code: int
    out: str
    err: str
    error_codes: list[str] = field(default_factory=list)

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def statuses(self):
        return {name: component["status"] for name, component in self.json["components"].items()}

    @property
    def built(self):
        return {name for name, status in self.statuses.items() if status == "built"}

    @property
    def warnings(self):
        return [line for line in self.err.splitlines() if line.startswith("warning: ")]

    def path(self, name):
        return Path(self.json["components"][name]["path"])

    def expect(self, code, error=None):
        """Check the exit status and the error's code. With `error`, a `code` of 0 stands for any failure."""
        if error:
            assert self.error_codes == [error], f"errors {self.error_codes}, not {error}\n{self.err}"
            assert self.code != 0
            code = code or None
        assert code is None or self.code == code, f"exit {self.code}, not {code}\n{self.err}"
        return self


def spawn(*words, code=0, error=None, prefix=(), variables=None, **options):
    """Run tfrecipe as a process of its own."""
    variables = {**os.environ, "PYTHONPATH": str(REPOSITORY), **(variables or {})}
    program = [sys.executable, "-m", "tests.support.error_codes"] if error else TFRECIPE
    command = [*prefix, *program, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, env=variables, **options)
    err, *codes = done.stderr.split(MARKER)
    return Outcome(done.returncode, done.stdout, err, codes).expect(code, error)


class Lab:
    def __init__(self, folder, store, capture):
        self.folder, self.store, self._capture = folder, store, capture
        folder.mkdir()

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
        )
        return path

    def recipe(self, text, name="demo"):
        return self.write(f"recipes/{name}.toml", text)

    def edit(self, name, old, new):
        path = self.folder / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def cli(self, *words, code=0, error=None):
        """Run tfrecipe in this process, which is much quicker. `run` and `debug` need `spawn`."""
        self._capture.readouterr()
        with recording_codes() as codes:
            status = main([str(word) for word in words])
        return Outcome(status, *self._capture.readouterr(), codes).expect(code, error)

    def realize(self, *words, code=0, error=None):
        return self.cli("realize", "--json", *words, code=code, error=error)

    def lock_text(self, name="demo"):
        return (self.folder / f"locks/{name}.lock").read_text()

    def locked(self, component, name="demo"):
        return tomllib.loads(self.lock_text(name))["components"][component]

    def stored(self, *folders):
        """What the store holds in these of its folders."""
        return sorted(path.name for folder in folders for path in self.store.glob(f"{folder}/*"))
