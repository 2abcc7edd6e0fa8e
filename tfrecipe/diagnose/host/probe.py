"""Gather all that `doctor` reports about this machine."""

import os
from pathlib import Path

import attrs

from tfrecipe import machine
from tfrecipe.catalog.loader import Catalog
from tfrecipe.config import Settings
from tfrecipe.diagnose.host.disks import Disk, probe_disk
from tfrecipe.diagnose.host.ld_so import Copy, Loader
from tfrecipe.diagnose.host.nvidia import Nvidia, probe_nvidia
from tfrecipe.diagnose.host.userns import Sandbox, probe_sandbox
from tfrecipe.errors import MachineError
from tfrecipe.lockfile.pins import HostPin
from tfrecipe.sources.host import probe_host

_TOOLS = ("gcc", "cuda", "cudnn", "nccl")
# The features that builds of TensorFlow differ in.
_FEATURES = ("sse4_2", "avx", "avx2", "fma", "avx512f")


@attrs.frozen
class Cpu:
    """Describes the host's processor.

    `level` is the value of `target.cpu` for this processor and any like it.
    """

    name: str
    level: str
    features: tuple[str, ...]
    all_features: frozenset[str] = attrs.field(metadata={"json": False})

    def lacks(self, target: str) -> list[str]:
        """List the features of a `target.cpu` that this processor does not have."""
        from archspec.cpu import TARGETS

        known = TARGETS.get(target.replace("-", "_"))
        return sorted(known.features - self.all_features) if known else []


@attrs.frozen
class Tool:
    """This is the installation that `host = true` would find for a role."""

    version: str | None
    prefix: Path


@attrs.frozen(kw_only=True)
class Host:
    """Holds the results of all the probes of this machine."""

    distribution: str
    glibc: str
    cpu: Cpu
    cores: int
    memory: int
    swap: int
    nvidia: Nvidia
    libraries: list[Copy]
    tools: dict[str, Tool]
    store: Disk
    build_dir: Disk | None
    sandbox: Sandbox


def probe(settings: Settings, catalog: Catalog) -> Host:
    """Probe this machine's system, processor, GPUs, libraries, tools, disks and sandbox."""
    system = machine.base_system()
    return Host(
        distribution=system["distribution"],
        glibc=system["glibc"],
        cpu=probe_cpu(),
        cores=machine.usable_cores(),
        memory=machine.usable_memory(),
        swap=machine.swap_size(),
        nvidia=probe_nvidia(catalog, min(settings.timeout, 20)),
        libraries=Loader(os.environ).nvidia_copies(),
        tools={role: tool for role in _TOOLS if (tool := _tool(role))},
        store=probe_disk(settings.home, with_quota=True),
        build_dir=probe_disk(settings.build_dir, with_quota=True) if settings.build_dir else None,
        sandbox=probe_sandbox(),
    )


def probe_cpu() -> Cpu:
    """Identify the processor and its features."""
    from archspec.cpu import host

    found = host()
    # A virtual machine often has more than the named processor that it resembles.
    lines = machine.read_or_empty(Path("/proc/cpuinfo")).splitlines()
    flags = next((line.partition(":")[2].split() for line in lines if line.startswith("flags")), [])
    features = frozenset([*found.features, *flags])
    level = found.generic.name.replace("_", "-")
    return Cpu(found.name, level, tuple(name for name in _FEATURES if name in features), features)


def _tool(role: str) -> Tool | None:
    try:
        found = probe_host(role, role, HostPin())
    except (MachineError, OSError):
        return None
    return Tool(found.version, found.prefix)
