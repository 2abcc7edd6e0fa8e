"""Check that the disk and the memory suffice for a plan, before any work starts."""

from collections.abc import Iterator

from tfrecipe import machine
from tfrecipe.build.kinds import BUILDERS
from tfrecipe.build.plan import Plan, missing_inputs
from tfrecipe.catalog.model import REFUSE
from tfrecipe.catalog.rules import Finding
from tfrecipe.diagnose.host import resources
from tfrecipe.diagnose.host.disks import probe_disk
from tfrecipe.errors import MachineError
from tfrecipe.lockfile.builds import TensorflowBuild
from tfrecipe.lockfile.pins import CondaPin, PypiPin
from tfrecipe.sources.base import Context
from tfrecipe.sources.kinds import inputs_of

# Asking for the quota can take seconds, so it is skipped when there is less than this to unpack.
_WORTH_A_QUOTA = 50 << 20
# Bazel's state after the smallest whole build in docs/status.md.
_TENSORFLOW_BUILD_BYTES = 5 * 10**9


def require_resources(plan: Plan, context: Context) -> None:
    """Raise `MachineError` if the plan cannot fit, and warn if it may not. Waived rules are skipped."""
    findings = [
        finding for finding in resource_findings(plan, context) if finding.rule not in plan.lock.waive
    ]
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
    for finding in resource_findings(plan, context):
        if "disk" in finding.components and finding.rule not in plan.lock.waive:
            context.reporter.warn(f"{finding.message}. {finding.fix}")


def resource_findings(plan: Plan, context: Context) -> Iterator[Finding]:
    """Yield the plan's disk and memory problems. Sizes come from the lock, so this uses no network."""
    steps = [*plan.missing, *plan.rebuilds]
    if not steps:
        return
    nodes = [step.node for step in steps if not step.node.pending]
    missing = list(missing_inputs(nodes, context))
    # A package that is in the store may be unpacked there already, for another component.
    archives = [node for node in nodes if not isinstance(node.source, CondaPin | PypiPin)]
    unpacked = {
        item.id: item
        for item in (*missing, *(item for node in archives for item in inputs_of(node, context)))
    }
    builds = {step.name: step.node.build for step in steps if step.node.build}
    settings = context.settings
    wheels = [build for build in builds.values() if isinstance(build, TensorflowBuild) and not build.targets]
    written = _TENSORFLOW_BUILD_BYTES * len(wheels)
    demand = resources.ResourceEstimate(
        download=sum(item.size or 0 for item in missing),
        unpack=sum(item.size or 0 for item in unpacked.values()),
        unsized=sum(item.size is None for item in unpacked.values()),
        results=len(steps),
        build=0 if settings.build_dir else written,
        job_memory={
            name: (build.job_memory_mb or BUILDERS[build.kind].job_memory_mb) << 20
            for name, build in builds.items()
        },
    )
    yield from resources.disk_findings(probe_disk(settings.home, demand.unpack > _WORTH_A_QUOTA), demand)
    if builds and settings.build_dir:
        yield from resources.disk_findings(
            probe_disk(settings.build_dir, False),
            resources.ResourceEstimate(results=len(builds), build=written),
        )
    yield from resources.memory_findings(machine.usable_memory(), machine.swap_size(), demand)
