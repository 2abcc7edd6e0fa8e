"""Defines a stack: the versions that are to work together, and how they are used."""

import re
from collections.abc import Iterable, Mapping

import attrs

from tfrecipe.catalog.gpus import Card

# Traits, which decide the rules that apply.
SOURCE = "source"  # TensorFlow is built from source
OFFICIAL = "official"  # TensorFlow is one of its makers' wheels
WHEEL = "wheel"  # ... and that wheel has GPU code
COMPILES = "compiles"  # something is compiled by nvcc
SOLVED = "solved"  # the files are chosen, so they do exist for this Python
NO_AVX = "no-avx"
NVIDIA_FORK = "nvidia-fork"  # TensorFlow is NVIDIA's fork of 1.15
PARTIAL = "partial"  # only some versions are named, so a component that is absent may still be used
CONDA = "conda"  # TensorFlow is a conda package, built against the channel's own libraries
CPU_ONLY = "cpu-only"  # TensorFlow is prebuilt, and has no GPU code
GPU_PROJECT = "tensorflow-gpu"  # TensorFlow comes from the PyPI project of that name
NO_CUDA = "no-cuda"  # a finished lock lacks CUDA or cuDNN
NO_GCC = "no-gcc"  # a finished lock has neither a `gcc` nor a `system` image that would hold one
# A PyPI solve takes these from each TensorFlow release that it considers.
WHEEL_TRAITS = frozenset({OFFICIAL, WHEEL, CPU_ONLY, GPU_PROJECT})
# Traits of one card against the code that there is for it.
PTX_ONLY, NO_CODE = "ptx-only", "no-code"

GPU, COMPILED = "gpu", "compute_capabilities"
# The newest capability that is compiled for, whose PTX a later card is given.
COMPILED_FOR = "compiled_for"
# The date of a nightly build of TensorFlow, as 20250722. Its version is otherwise that of the coming release.
NIGHTLY = "nightly"
# The release of NVIDIA's fork, as 23.03 in 1.15.5+nv23.03.
FORK_RELEASE = "fork_release"
# These subjects are aspects of another component. `nvcc` is the CUDA that compiles, and `cuda` the CUDA that
# runs.
COMPONENT_OF = {
    COMPILED_FOR: COMPILED,
    NIGHTLY: "tensorflow",
    FORK_RELEASE: "tensorflow",
    "nvcc": "cuda",
    "cudnn_for_cuda": "cudnn",
    "nccl_for_cuda": "nccl",
    "build_glibc": "glibc",
}


@attrs.frozen(kw_only=True)
class Stack:
    """Holds everything that the rules look at.

    `versions` maps each subject (a role, a PyPI project, `glibc` or a key of `COMPONENT_OF`) to a version or
    a range. `cards` must run the stack, and nvcc compiles for the capabilities in `compiled`.
    """

    versions: Mapping[str, str] = attrs.Factory(dict)
    traits: frozenset[str] = frozenset()
    cards: tuple[Card, ...] = ()
    compiled: tuple[str, ...] = ()

    def with_versions(self, versions: Mapping[str, str]) -> "Stack":
        """Return a copy with some versions added or replaced."""
        return attrs.evolve(self, versions={**self.versions, **versions})

    def on_host(self, driver: str | None, cards: Iterable[Card]) -> "Stack":
        """Return the same software with a real machine's driver and cards, in place of its target's."""
        own = {name: version for name, version in self.versions.items() if name != "driver"}
        found = {"driver": driver} if driver else {}
        return attrs.evolve(self, versions=own | found, cards=tuple(cards))


def subjects_of(name: str, version: str | None, for_cuda: str | None = None) -> dict[str, str]:
    """Return the versions, by rule subject, that one component adds to a stack."""
    subjects = {name: version, f"{name}_for_cuda": for_cuda, "nvcc": version if name == "cuda" else None}
    return {subject: value for subject, value in subjects.items() if value}


def fork_release(version: str | None) -> str | None:
    """Return the release of NVIDIA's fork that a TensorFlow version names, or None if it names none."""
    named = re.fullmatch(r"(?:==)?1\.15(?:\.\d+)?\+nv(\d+\.\d+)", version or "")
    return named[1] if named else None


def cpu_traits(cpu: str | None) -> set[str]:
    """Return `NO_AVX` for a CPU that is known to lack AVX, and otherwise no traits."""
    if not cpu:
        return set()
    from archspec.cpu import TARGETS

    known = TARGETS.get(cpu.replace("-", "_"))
    return {NO_AVX} if known and "avx" not in known.features else set()
