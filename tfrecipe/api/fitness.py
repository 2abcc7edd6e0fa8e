"""The checks that `realize`, `activate` and `shell` make unasked, and `doctor` when asked."""

import os
from collections.abc import Iterator
from pathlib import Path

from tfrecipe import machine
from tfrecipe.build.kinds import BUILDERS
from tfrecipe.build.plan import Plan, missing_inputs
from tfrecipe.catalog.judging import Finding
from tfrecipe.catalog.loading import catalog_of
from tfrecipe.catalog.model import REFUSE
from tfrecipe.diagnose import room
from tfrecipe.diagnose.disks import probe_disk
from tfrecipe.diagnose.loader import Loader
from tfrecipe.diagnose.nvidia import probe_nvidia
from tfrecipe.diagnose.running import driver_findings, is_for_gpu, lock_findings
from tfrecipe.diagnose.supply import unprovided_libraries
from tfrecipe.environment.activation import Activation
from tfrecipe.environment.assemble import Assembly
from tfrecipe.errors import MachineError
from tfrecipe.events import Reporter
from tfrecipe.lockfile.model import Lock
from tfrecipe.lockfile.pins import CondaPin, PypiPin
from tfrecipe.sources.base import Context
from tfrecipe.sources.kinds import inputs_of
from tfrecipe.text import counted

_SMI_SECONDS = 5
# Asking for the quota can take seconds, which less work than this does not repay.
_WORTH_A_QUOTA = 50 << 20
# Toolkits and compilers bring plugins and graphical tools whose libraries nobody expects to be there.
_CHECKED_ROLES = (None, "tensorflow", "cudnn", "nccl")
_MOST_WARNINGS = 8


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


def refuse_without_room(plan: Plan, context: Context) -> None:
    findings = [finding for finding in room_findings(plan, context) if finding.rule not in plan.lock.waive]
    if refusals := [finding for finding in findings if finding.level == REFUSE]:
        message, hint = (
            "\n".join(f.message for f in refusals),
            "\n".join(dict.fromkeys(f.fix for f in refusals)),
        )
        raise MachineError(refusals[0].rule, message, hint)
    for finding in findings:
        context.reporter.warn(f"{finding.message}. {finding.fix}")


def warn_of_full_disk(plan: Plan, context: Context) -> None:
    """Tell a dry run what the disk check of a real run would find."""
    for finding in room_findings(plan, context):
        if "disk" in finding.components and finding.rule not in plan.lock.waive:
            context.reporter.warn(f"{finding.message}. {finding.fix}")


def room_findings(plan: Plan, context: Context) -> Iterator[Finding]:
    """Sizes are those that the lock records, so this touches no network."""
    steps = [*plan.missing, *plan.rebuilds]
    if not steps:
        return
    nodes = [step.node for step in steps if not step.node.pending]
    missing = list(missing_inputs(nodes, context))
    # A package that is in the store may be unpacked there already, for another component.
    archives = [node for node in nodes if not isinstance(node.source, CondaPin | PypiPin)]
    unpacked = {
        one.id: one for one in (*missing, *(one for node in archives for one in inputs_of(node, context)))
    }
    builds = {step.name: step.node.build for step in steps if step.node.build}
    demand = room.Demand(
        download=sum(one.size or 0 for one in missing),
        unpack=sum(one.size or 0 for one in unpacked.values()),
        unsized=sum(one.size is None for one in unpacked.values()),
        results=len(steps),
        job_memory={
            name: (build.job_memory_mb or BUILDERS[build.kind].job_memory_mb) << 20
            for name, build in builds.items()
        },
    )
    settings = context.settings
    yield from room.disk_findings(probe_disk(settings.home, demand.unpack > _WORTH_A_QUOTA), demand)
    if builds and settings.build_dir:
        yield from room.disk_findings(probe_disk(settings.build_dir, False), room.Demand(results=len(builds)))
    yield from room.memory_findings(machine.usable_memory(), machine.swap_size(), demand)


def warn_of_unprovided(assembly: Assembly, activation: Activation, lock: Lock, reporter: Reporter) -> None:
    """conda's packages are left to its solver, which knows what they link."""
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
    for soname, users in list(missing.items())[:_MOST_WARNINGS]:
        others = f" and {counted(len(users) - 1, 'other file')}" if len(users) > 1 else ""
        reporter.warn(
            f"nothing provides {soname}, "
            f"which {users[0].rpartition('/site-packages/')[2]}{others} will ask for. "
            "Add a component that holds it, or name that one in `run_needs`."
        )
    if rest := list(missing)[_MOST_WARNINGS:]:
        reporter.warn(f"nothing provides {', '.join(rest)} either")
