"""Warn about this host during `realize`, `activate` and `shell`, with checks that `doctor` also makes."""

import os
from pathlib import Path

from tfrecipe.catalog.loader import catalog_of
from tfrecipe.catalog.model import REFUSE
from tfrecipe.diagnose.binary.missing_libraries import unprovided_libraries
from tfrecipe.diagnose.host.checks import driver_findings, is_for_gpu, lock_findings
from tfrecipe.diagnose.host.ld_so import Loader
from tfrecipe.diagnose.host.nvidia import probe_nvidia
from tfrecipe.environment.activation import Activation
from tfrecipe.environment.assemble import Assembly
from tfrecipe.lockfile.model import Lock
from tfrecipe.lockfile.pins import CondaPin, PypiPin
from tfrecipe.reporter import Reporter
from tfrecipe.text import pluralize

_SMI_SECONDS = 5
# Toolkits and compilers bring plugins and graphical tools whose libraries nobody expects to be there.
_CHECKED_ROLES = (None, "tensorflow", "cudnn", "nccl")
_MAX_WARNINGS = 8


def warn_if_host_cannot_run(lock: Lock, project: Path, reporter: Reporter) -> None:
    """Warn if this host's card or driver cannot run the lock. A host with neither gets no warning."""
    if not is_for_gpu(lock):
        return
    catalog = catalog_of(project)
    nvidia = probe_nvidia(catalog, _SMI_SECONDS, thorough=False)
    if not (nvidia.driver or nvidia.pci or nvidia.smi_error or nvidia.smi_hung):
        return
    findings = [
        *driver_findings(nvidia, Loader(os.environ).nvidia_copies()),
        *lock_findings(lock, nvidia, catalog),
    ]
    for finding in findings:
        if finding.level == REFUSE or finding.rule == "nvidia-smi-hangs":
            reporter.warn(f"{finding.message}. {finding.fix}")


def warn_of_unprovided(assembly: Assembly, activation: Activation, lock: Lock, reporter: Reporter) -> None:
    """Warn about shared libraries that the environment's binaries need and nothing provides.

    conda packages are not checked, because conda's solver knows what they link.
    """
    own = tuple(f"deps/{step.name}/" for step in assembly.steps if step.node.role in _CHECKED_ROLES)
    files = dict(assembly.entry.manifest)
    for step in assembly.steps:
        # Most components are in the environment only as a link to their entry.
        if not step.found and not isinstance(step.node.source, CondaPin | PypiPin):
            files |= {f"deps/{step.name}/{name}": item for name, item in step.entry.manifest.items()}
    missing = unprovided_libraries(
        assembly.path,
        files,
        lambda name: name.startswith(own) if name.startswith("deps/") else "/site-packages/" in name,
        activation.applied_to(os.environ),
        is_for_gpu(lock),
    )
    for soname, users in list(missing.items())[:_MAX_WARNINGS]:
        others = f" and {pluralize(len(users) - 1, 'other file')}" if len(users) > 1 else ""
        reporter.warn(
            f"nothing provides {soname}, "
            f"which {users[0].rpartition('/site-packages/')[2]}{others} will ask for. "
            "Add a component that holds it, or name that one in `run_needs`."
        )
    if rest := list(missing)[_MAX_WARNINGS:]:
        reporter.warn(f"nothing provides {', '.join(rest)} either")
