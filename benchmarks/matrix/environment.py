"""Makes a real environment for one TensorFlow release, and probes it with one project's version changed.

Python comes from tfrecipe. The packages come from uv, which changes one of them in a fraction of a second,
and which knows nothing of the bounds that are being measured.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from datetime import date
from functools import cached_property
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from benchmarks.matrix import releases
from tfrecipe.catalog.family import current_until, family
from tfrecipe.catalog.matrix import Run
from tfrecipe.versions import numbers

_PROBE = Path(__file__).with_name("probe.py")
_LONGEST_LINE = 240


class NotInstallableError(Exception):
    """Says that an environment could not be made, which is no measurement."""


def project_of(tensorflow: str) -> str:
    """Return the project with the smaller wheel of a release."""
    return "tensorflow-cpu" if numbers(tensorflow) >= (2, 1) else "tensorflow"


class Environment:
    """Holds TensorFlow with the packages of its own time. Nothing is installed until a probe needs it."""

    def __init__(self, tensorflow: str, python: str, folder: Path, pythons: Path) -> None:
        self.tensorflow, self.python, self.folder, self.pythons = tensorflow, python, folder, pythons
        self.project = project_of(tensorflow)
        self.interpreter = folder / "venv/bin/python"
        self.day = current_until(tensorflow) or date.today()

    def declared(self, project: str) -> SpecifierSet:
        """Return the versions of a project that TensorFlow's own metadata admits."""
        venv = self.baseline.with_name("venv")
        (wheel,) = distributions(name=self.project, path=[str(next(venv.glob("lib/*/site-packages")))])
        admitted = SpecifierSet()
        for requirement in map(Requirement, wheel.requires or ()):
            marker, values = requirement.marker, {"python_version": self.python, "extra": ""}
            if canonicalize_name(requirement.name) == project and (not marker or marker.evaluate(values)):
                admitted &= requirement.specifier
        return admitted

    @cached_property
    def baseline(self) -> Path:
        """Install the environment, and return the file that lists its packages."""
        self._uv("venv", "--python", self._base_python(), self.folder / "venv")
        files = releases.installable(self.project, self.python)
        day = max((f.uploaded for f in files if str(f.version) == self.tensorflow), default=self.day)
        # Sdists of that time are built with today's tools. The Keras of 1.x needs h5py, and may not say so.
        tools = [
            f"--exclude-newer-package={tool}={date.today()}" for tool in ("setuptools", "wheel", "packaging")
        ]
        self._pip("install", f"--exclude-newer={day}", *tools, f"{self.project}=={self.tensorflow}", "h5py")
        self._pip("install", f"setuptools=={releases.current_on(day, 'setuptools', self.python)}")
        (listing := self.folder / "baseline.txt").write_text(self._pip("freeze"))
        return listing

    def probe(self, project: str, version: str) -> Run:
        """Run a project's exercises on the baseline with that version of it."""
        self._pip("sync", self.baseline)
        if project != "tensorflow":
            self._install(project, version)
        own = [] if project == "tensorflow" or family()[project].library else [project]
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            variables = {"HOME": scratch, "TMPDIR": scratch, "PATH": os.defpath, "OMP_NUM_THREADS": "1"}
            # Some companions contact their makers' servers, so the probe has no network.
            command = ["unshare", "--map-root-user", "--net", self.interpreter, "-I", _PROBE, *own]
            done = subprocess.run(
                command, cwd=scratch, env=variables, capture_output=True, text=True, timeout=900
            )
        results = [line for line in done.stdout.splitlines() if line.startswith("{")]
        if not results or done.returncode in (-2, -9, -15):
            sys.exit(f"the probe did not run to its end:\n{done.stderr[-2000:]}")
        result = json.loads(results[-1])
        if result:
            result["line"] = re.sub(r"/\S*/site-packages/| at 0x\w+", "", result["line"])[:_LONGEST_LINE]
        return Run(tensorflow=self.tensorflow, python=self.python, project=project, version=version, **result)

    def _install(self, project: str, version: str) -> None:
        # The other companions stay in TensorFlow's time, as they do in a lock.
        others = [name for name, member in family().items() if name != project and not member.library]
        held = {name: releases.current_on(self.day, name, self.python) for name in others}
        lines = (line.partition("==") for line in self.baseline.read_text().split())
        installed = {canonicalize_name(name): now for name, _, now in lines}
        limits = [f"{name}<={newest}" for name, newest in held.items() if newest and name not in installed]
        (constraints := self.folder / "constraints.txt").write_text("\n".join(limits))
        # A companion that requires `tensorflow` must not install it over tensorflow-cpu.
        (overrides := self.folder / "overrides.txt").write_text(
            "tensorflow; sys_platform == 'none'" if self.project != "tensorflow" else ""
        )
        wanted = [f"{self.project}=={self.tensorflow}", f"{project}=={version}"]
        # A library that has to move goes no further than it must, lest its failure be laid on this project.
        wanted += [
            f"{name}>={now}"
            for name, now in installed.items()
            if name != project and name in family() and family()[name].library
        ]
        compiled = [f"--only-binary={name}" for name in ("numpy", "scipy", "h5py", "grpcio", "dm-tree")]
        self._pip(
            "install",
            "--resolution=lowest-direct",
            "--constraints",
            constraints,
            "--overrides",
            overrides,
            *compiled,
            *wanted,
        )

    def _base_python(self) -> str:
        self.pythons.mkdir(parents=True, exist_ok=True)
        recipe = self.pythons / f"python-{self.python}.toml"
        recipe.write_text(f'[components]\npython = "{self.python}"\n')
        tfrecipe, home = [sys.executable, "-m", "tfrecipe"], {"TFRECIPE_HOME": str(self.pythons / "store")}
        _call([*tfrecipe, "realize", recipe], home)
        return _call(
            [*tfrecipe, "run", recipe, "--", "python", "-c", "import sys; print(sys.executable)"], home
        ).strip()

    def _pip(self, command: str, *words: str | Path) -> str:
        return self._uv("pip", command, "--python", self.interpreter, *words)

    def _uv(self, *words: str | Path) -> str:
        variables = {
            "UV_CACHE_DIR": str(self.folder / "cache"),
            "TMPDIR": str(self.folder),
            "UV_DEFAULT_INDEX": releases.INDEX,
            "UV_NO_CONFIG": "1",
            "UV_NATIVE_TLS": "1",
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_HTTP_TIMEOUT": "600",
        }
        return _call(["uv", *words], variables)


def _call(command: list[str | Path], variables: dict[str, str]) -> str:
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise NotInstallableError(done.stderr.strip()[-600:])
    return done.stdout
