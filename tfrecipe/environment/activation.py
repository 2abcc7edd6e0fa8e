"""Work out the variables that activate an environment."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from tfrecipe.environment import cuda, libcuda
from tfrecipe.environment.host_driver import LIBCUDA
from tfrecipe.environment.variables import DATA_FLAG, LIBRARIES, XLA_FLAGS, applied, data_flag
from tfrecipe.lockfile.model import Environment
from tfrecipe.lockfile.pins import PypiPin
from tfrecipe.prefix.python import site_folder
from tfrecipe.prefix.search_paths import library_folders, program_folders, role_variables
from tfrecipe.schema.types import expand_deps
from tfrecipe.versions import numbers

if TYPE_CHECKING:
    from tfrecipe.environment.assemble import Assembly
    from tfrecipe.environment.conda_scripts import PackageVariables

BYTECODE = "PYTHONPYCACHEPREFIX"


@attrs.frozen(kw_only=True)
class Activation:
    """An activation lists the variables to unset, set and prepend to. None of it depends on the host."""

    unset: tuple[str, ...] = ()
    variables: dict[str, str]
    prepend: dict[str, tuple[str, ...]]
    # The folder that holds nvvm/libdevice.
    libdevice: str = ""
    # Folders for the end of the library path, on a host that has no driver.
    stub: tuple[str, ...] = ()
    # Whether the environment has its own CUDA, so that any other must be kept out.
    cuda: bool = False

    @property
    def xla_flag(self) -> str:
        """Return the flag that points XLA at libdevice, or an empty string.

        It goes after the user's flags, because XLA takes the last of a repeated flag.
        """
        return self.libdevice and data_flag(self.libdevice)

    def applied_to(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Return `inherited` with this environment activated for this host, replacing any other."""
        return applied(inherited, **attrs.asdict(self))

    def moved(self, old: Path, new: Path) -> "Activation":
        """Return the activation for the same environment, reached by another path."""

        def move(value: str) -> str:
            return value.replace(str(old), str(new))

        return attrs.evolve(
            self,
            variables={name: move(value) for name, value in self.variables.items()},
            prepend={name: tuple(map(move, folders)) for name, folders in self.prepend.items()},
            libdevice=move(self.libdevice),
            stub=tuple(map(move, self.stub)),
        )


def activation_of(assembly: "Assembly", asked: Environment, packages: "PackageVariables") -> Activation:
    """Work out an assembled environment's activation, with the variables of its conda packages and recipe.

    The recipe's variables override tfrecipe's own, and those override the packages'.
    """
    roots, deps, python = assembly.roots(), str(assembly.path / "deps"), assembly.python
    site = assembly.path / assembly.python_prefix / site_folder(python.minor) if python else None
    wheel_libraries = [str(folder) for folder in cuda.wheel_folders(site, "lib")]
    variables = {**packages.variables, "TFRECIPE_ENV": str(assembly.path), **role_variables(roots)}
    prepend = {
        "PATH": [*program_folders(roots), *map(str, cuda.wheel_folders(site, "bin"))],
        LIBRARIES: [*library_folders(roots), *wheel_libraries],
    }
    unset: list[str] = []
    if python:
        unset += ["PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV"]
        variables |= {
            "PYTHONNOUSERSITE": "1",
            **_bytecode(python.version, assembly.store.place("cache", "bytecode")),
        }
        prepend["PATH"].insert(0, str(assembly.path / assembly.python_prefix / "bin"))
        prepend["PYTHONPATH"] = [str(file.parent) for file in assembly.path.glob("site/sitecustomize.py")]
    toolkits = [root for root in roots if root.node.role == "cuda"]
    home = cuda.libdevice_home(roots, site)
    if home and all(isinstance(root.node.source, PypiPin) for root in toolkits):
        variables |= dict.fromkeys(("CUDA_HOME", "CUDA_PATH"), str(home))
    for name, added in packages.prepend.items():
        prepend[name] = [*prepend.get(name, ()), *added]
    variables |= {name: expand_deps(value, deps) for name, value in asked.variables.items()}
    for name, values in asked.prepend.items():
        prepend[name] = [*(expand_deps(value, deps) for value in values), *prepend.get(name, ())]
    if any(os.path.exists(f"{folder}/{LIBCUDA}") for folder in prepend[LIBRARIES]):
        prepend[LIBRARIES][:0] = libcuda.host_links(assembly.path)
    if has_cuda := bool(toolkits or wheel_libraries):
        unset += cuda.VARIABLES
    chosen = DATA_FLAG in variables.get(XLA_FLAGS, "")
    return Activation(
        unset=tuple(name for name in unset if name not in variables),
        variables=variables,
        prepend={name: tuple(dict.fromkeys(folders)) for name, folders in prepend.items() if folders},
        libdevice=str(home) if home and not chosen else "",
        stub=tuple(libcuda.stub_folders(assembly.path)),
        cuda=has_cuda,
    )


def _bytecode(python: str, cache: Path) -> dict[str, str]:
    """Return the variables that keep bytecode out of the read-only environment.

    Python before 3.8 cannot write it elsewhere, and so writes none.
    """
    if numbers(python) < (3, 8):
        return {"PYTHONDONTWRITEBYTECODE": "1"}
    return {BYTECODE: str(cache / str(os.getuid()))}
