"""`realize --on slurm`, on a node: one build, offline, in the sandbox that this node can give."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs

from tfrecipe import machine
from tfrecipe.api.session import open_context
from tfrecipe.build import plan as planning
from tfrecipe.build.isolation import Isolation
from tfrecipe.build.kinds import BUILDERS
from tfrecipe.build.local_backend import LocalBackend
from tfrecipe.build.outcomes import Difference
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
    """Keeps what is said for the run that follows the job, since few read a good job's log."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self.outcome = JobResult()

    def note(self, message: str) -> None:
        self.outcome.notes.append(message)
        self._reporter.note(message)

    def warn(self, message: str) -> None:
        self.outcome.warnings.append(message)
        self._reporter.warn(message)

    @contextmanager
    def task(self, verb: str, subject: str, size: int | None = None) -> Iterator[Task]:
        with self._reporter.task(verb, subject, size) as task:
            yield task


def run_job_spec(path: Path, reporter: Reporter) -> JobResult:
    """Do the job whose ticket lies in this folder, and leave its outcome there."""
    machine.require_linux()
    folder, recorder = JobFolder(path), _Recorder(reporter)
    ticket, lock = folder.read_spec()
    number, outcome = _granted("SLURM_JOB_ID"), recorder.outcome
    try:
        with open_context(
            ticket.recipe,
            recorder,
            home=ticket.home,
            build_dir=ticket.build_dir,
            sandbox=ticket.sandbox,
            offline=True,
            caches=[],
            jobs=_cores_for(lock.components[NodeName(ticket.component)]),
        ) as context:
            difference = _build(ticket, lock, attrs.evolve(context, only_inputs_offline=not ticket.offline))
    except TfrecipeError as error:
        log = Path(str(error.details["log"])) if "log" in error.details else None
        folder.write_outcome(number, attrs.evolve(outcome, error=error.message, hint=error.hint, log=log))
        raise
    if difference:
        outcome = attrs.evolve(outcome, differences=difference.files, second_build=difference.second_build)
    folder.write_outcome(number, outcome)
    return outcome


def _build(ticket: JobSpec, lock: Lock, context: Context) -> Difference | None:
    name, profile = NodeName(ticket.component), Profile(context.store, ticket.recipe)
    isolation = Isolation(context)
    # In the login node's order, so that both take the same result where several machines have made one.
    isolation.elsewhere = [*ticket.hosts, *job_files.noted_hosts(profile, ticket.hosts_topic)]
    options = planning.PlanOptions(only=(name,), run_needs=False, rebuild=ticket.rebuild)
    plan = planning.make_plan(lock, isolation, context, options)
    for step in plan.steps.values():
        if step.found and step.entry.key != ticket.found.get(step.name):
            message = (
                f"{step.name}, in {step.found.prefix}, is not the same on this node as it was at submission"
            )
            raise MachineError("host-differs", message, "Give it a source in place of `host`.")
    if any(step.entry.exists() and step.isolation != _own(step, isolation) for step in plan.rebuilds):
        message = f"{name} was built with another isolation than this node has, so the two cannot be compared"
        raise MachineError("no-sandbox", message, "Choose a partition like the one that built it.")
    outcomes = LocalBackend(isolation, context).run(plan)
    outcomes.raise_on_failure()
    built = [step for step in plan.steps.values() if step.node.build and step.isolation != IMAGE]
    job_files.note_hosts(profile, ticket.hosts_topic, [s.inputs["host"] for s in built if s.entry.exists()])
    return outcomes.differences.get(name)


def _own(step: planning.Step, isolation: Isolation) -> str:
    return IMAGE if step.isolation == IMAGE else isolation.kind


def _cores_for(node: Node) -> int | None:
    """Within what Slurm granted, which a site without cgroups does not enforce."""
    cores = _granted("SLURM_CPUS_ON_NODE")
    megabytes = _granted("SLURM_MEM_PER_NODE") or _granted("SLURM_MEM_PER_CPU") * cores
    if cores and megabytes and node.build:
        each = node.build.job_memory_mb or BUILDERS[node.build.kind].job_memory_mb
        return max(1, min(cores, megabytes // each))
    return cores or None


def _granted(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdigit() else 0
