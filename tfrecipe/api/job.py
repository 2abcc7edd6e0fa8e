"""Run one build of `realize --on slurm` on a compute node, offline and in the sandbox that the node has."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs

from tfrecipe import machine
from tfrecipe.api.session import open_context
from tfrecipe.build.isolation import Isolation
from tfrecipe.build.kinds import BUILDERS
from tfrecipe.build.local_backend import LocalBackend
from tfrecipe.build.outcomes import Difference
from tfrecipe.build.plan import PlanOptions, Step, make_plan
from tfrecipe.errors import MachineError, TfrecipeError
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.reporter import Reporter, Task
from tfrecipe.sandbox.command import IMAGE
from tfrecipe.schema.types import NodeName
from tfrecipe.slurm import job_files
from tfrecipe.slurm.job_files import JobFolder, JobResult, JobSpec
from tfrecipe.sources.base import Context
from tfrecipe.store.profile import Profile


class _Recorder(Reporter):
    """Saves notes and warnings for the run that follows the job, since few read a successful job's log."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self.result = JobResult()

    def note(self, message: str) -> None:
        self.result.notes.append(message)
        self._reporter.note(message)

    def warn(self, message: str) -> None:
        self.result.warnings.append(message)
        self._reporter.warn(message)

    @contextmanager
    def task(self, verb: str, subject: str, size: int | None = None) -> Iterator[Task]:
        with self._reporter.task(verb, subject, size) as task:
            yield task


def run_job_spec(path: Path, reporter: Reporter) -> JobResult:
    """Run the job whose spec is in the directory `path`, and write its result there."""
    machine.require_linux()
    folder, recorder = JobFolder(path), _Recorder(reporter)
    spec, lock = folder.read_spec()
    number, result = _slurm_number("SLURM_JOB_ID"), recorder.result
    try:
        with open_context(
            spec.recipe,
            recorder,
            home=spec.home,
            build_dir=spec.build_dir,
            sandbox=spec.sandbox,
            offline=True,
            caches=[],
            jobs=_cores_for(lock.components[NodeName(spec.component)]),
        ) as context:
            difference = _build(spec, lock, attrs.evolve(context, only_inputs_offline=not spec.offline))
    except TfrecipeError as error:
        log = Path(str(error.details["log"])) if "log" in error.details else None
        folder.write_result(number, attrs.evolve(result, error=error.message, hint=error.hint, log=log))
        raise
    if difference:
        result = attrs.evolve(result, differences=difference.files, second_build=difference.second_build)
    folder.write_result(number, result)
    return result


def _build(spec: JobSpec, lock: Lock, context: Context) -> Difference | None:
    name, profile = NodeName(spec.component), Profile(context.store, spec.recipe)
    isolation = Isolation(context)
    # Keep the login node's order, so that both choose the same result if several hosts have built one.
    isolation.elsewhere = [*spec.hosts, *job_files.noted_hosts(profile, spec.hosts_topic)]
    options = PlanOptions(only=(name,), run_needs=False, rebuild=spec.rebuild)
    plan = make_plan(lock, isolation, context, options)
    for step in plan.steps.values():
        if step.found and step.entry.key != spec.found.get(step.name):
            message = (
                f"{step.name}, in {step.found.prefix}, is not the same on this node as it was at submission"
            )
            raise MachineError("host-differs", message, "Give it a source in place of `host`.")
    if any(
        step.entry.exists() and step.isolation != _isolation_here(step, isolation) for step in plan.rebuilds
    ):
        message = f"{name} was built with another isolation than this node has, so the two cannot be compared"
        raise MachineError("no-sandbox", message, "Choose a partition like the one that built it.")
    outcomes = LocalBackend(isolation, context).run(plan)
    outcomes.raise_on_failure()
    built = [step for step in plan.steps.values() if step.node.build and step.isolation != IMAGE]
    job_files.note_hosts(profile, spec.hosts_topic, [s.inputs["host"] for s in built if s.entry.exists()])
    return outcomes.differences.get(name)


def _isolation_here(step: Step, isolation: Isolation) -> str:
    return IMAGE if step.isolation == IMAGE else isolation.kind


def _cores_for(node: Node) -> int | None:
    """Return how many cores the build may use, given the cores and memory that Slurm granted.

    A site without cgroups does not enforce the grant.
    """
    cores = _slurm_number("SLURM_CPUS_ON_NODE")
    megabytes = _slurm_number("SLURM_MEM_PER_NODE") or _slurm_number("SLURM_MEM_PER_CPU") * cores
    if cores and megabytes and node.build:
        each = node.build.job_memory_mb or BUILDERS[node.build.kind].job_memory_mb
        return max(1, min(cores, megabytes // each))
    return cores or None


def _slurm_number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdigit() else 0
