"""Run a plan from the login node, submitting each missing build as a Slurm job."""

import shlex
import time
from pathlib import Path

import attrs

from tfrecipe import machine
from tfrecipe.build.local_backend import LocalBackend
from tfrecipe.build.outcomes import Difference, Outcomes, Status, initial_statuses
from tfrecipe.build.plan import Plan, Step, make_plan, required_nodes
from tfrecipe.build.workspace import saved_command
from tfrecipe.errors import BuildError, TfrecipeError, machine_errors
from tfrecipe.lockfile.keys import Key, key_of
from tfrecipe.recipe.discovery import recipe_argument
from tfrecipe.sandbox.command import HOST
from tfrecipe.schema.types import NodeName
from tfrecipe.slurm import client, job_files, prefetch
from tfrecipe.slurm.job_files import JobFolder, JobSpec
from tfrecipe.slurm.jobs import FILE_DELAY_SECONDS, JobQueue, SlurmJob
from tfrecipe.sources.base import Context
from tfrecipe.sources.bazel.scan import uses_bazel
from tfrecipe.store.profile import Profile
from tfrecipe.text import format_list, pluralize


class SlurmBackend:
    """Carries out plans as Slurm jobs. With `detach`, it submits them and does not wait."""

    def __init__(self, context: Context, detach: bool) -> None:
        self.context, self.detach = context, detach
        self.profile = Profile(context.store, context.recipe_file)
        self.resources = client.resource_options(context.settings)
        self.isolation = prefetch.AssumedIsolation(context)
        kinds = dict.fromkeys((HOST, self.isolation.kind))
        self.hosts = [machine.base_system() | {"isolation": kind} for kind in kinds]
        self.hosts_topic = job_files.hosts_topic(context.settings)
        self.learn_hosts()

    def learn_hosts(self) -> None:
        """Let plans accept the results of each kind of node on which a job of this recipe has run."""
        self.isolation.elsewhere = [*self.hosts, *job_files.noted_hosts(self.profile, self.hosts_topic)]

    def run(self, plan: Plan) -> Outcomes:
        """Submit the builds or attach to their jobs, wait for them, and do the remaining steps here."""
        submission = _Submission(plan, self)
        try:
            with machine_errors():
                submission.run()
        except TfrecipeError as error:
            return submission.outcomes(error)
        remote = submission.outcomes()
        if remote.detached:
            return remote
        local = LocalBackend(self.isolation, self.context).run(submission.remaining_plan())
        # The local backend calls a job's result "reused", so keep the status that the job gave it.
        statuses = {
            name: remote.statuses[name] if status is Status.REUSED else status
            for name, status in local.statuses.items()
        }
        return attrs.evolve(remote, statuses=statuses, error=local.error)


class _Submission:
    """Manages the jobs of a run.

    It replans after each job, because the node's facts go into a build's key.
    """

    def __init__(self, plan: Plan, backend: SlurmBackend) -> None:
        self.plan, self.backend, self.context = plan, backend, backend.context
        self._statuses = initial_statuses(plan)
        self._queue = JobQueue(backend.profile, self.context.reporter)
        self._jobs: dict[NodeName, SlurmJob] = {}
        self._folders = self._job_folders()

    def run(self) -> None:
        queue = self._queue
        self._create_jobs()
        try:
            if queue.jobs:
                client.require_slurm()
                queue.clean_up_old_jobs()
                self._submit_and_wait()
        except KeyboardInterrupt:
            queue.cancel()
            raise
        finally:
            self._report_unfinished()
        for name, folder in () if queue.live else self._folders.items():
            # A job that finished while nobody followed it may have left notes or warnings.
            if (
                name not in self._jobs
                and folder.submitted
                and (result := folder.read_result(folder.submitted))
            ):
                queue.report_messages(result)
            folder.drop_spec()

    def outcomes(self, error: TfrecipeError | None = None) -> Outcomes:
        statuses = dict(self._statuses)
        for name in self._missing() if error else ():
            is_blamed = error is not None and error.details.get("component") == name
            has_failed = is_blamed or self._jobs.get(name) in self._queue.failures
            statuses[name] = Status.FAILED if has_failed else Status.SKIPPED
        return Outcomes(
            plan=self.plan,
            statuses=statuses,
            differences={
                name: Difference(job.result.differences, job.result.second_build)
                for name, job in self._jobs.items()
                if job.result and job.result.second_build
            },
            jobs={name: job.number for name, job in self._jobs.items() if job.number},
            detached=bool(self._queue.live),
            error=error,
        )

    def remaining_plan(self) -> Plan:
        """Return the plan of what is left to do on the login node once all jobs are done."""
        return attrs.evolve(
            self.plan,
            present=frozenset(name for name, status in self._statuses.items() if status.has_result),
            missing=tuple(self.plan.steps[name] for name in self._missing()),
            rebuilds=(),
        )

    def _missing(self) -> list[NodeName]:
        return [name for name in self.plan.steps if self._statuses[name] is Status.PLANNED]

    def _job_folders(self) -> dict[NodeName, JobFolder]:
        """Name each job's folder by its step's key without the machine's facts, which are not known yet."""
        keys: dict[NodeName, Key] = {}
        folders = {}
        for name, step in self.plan.steps.items():
            needs = {need.name: keys[need.name] for need in step.build_inputs}
            keys[name] = key_of(step.inputs | {"needs": needs} | ({"host": {}} if step.node.build else {}))
            identity = [keys[name], self.backend.hosts_topic, step in self.plan.rebuilds]
            folders[name] = job_files.job_folder(self.backend.profile, name, identity)
        return folders

    def _create_jobs(self) -> None:
        """Create a job for each step that needs one, and set the dependencies of unsubmitted jobs."""
        for name, step in self.plan.steps.items():
            if (
                self._needs_job(step)
                and not self._jobs.setdefault(name, SlurmJob(self._folders[name])).number
            ):
                self._jobs[name].needs = [self._jobs[below] for below in self._missing_builds_below(step)]
        self._queue.jobs = [self._jobs[name] for name in self.plan.steps if name in self._jobs]

    def _needs_job(self, step: Step) -> bool:
        # A `host` component inside an image needs no job of its own if a build's job will probe it.
        runs = step.node.build or (step.isolation and step.name in self.plan.goals)
        return step in self.plan.rebuilds or bool(runs and self._statuses[step.name] is Status.PLANNED)

    def _missing_builds_below(self, step: Step) -> list[NodeName]:
        """List the nearest missing builds that a step needs. Its job makes the steps in between itself."""
        seen: dict[NodeName, Step] = {}
        waiting = list(reversed(step.build_inputs))
        while waiting:
            need = waiting.pop()
            if need.name not in seen and self._statuses[need.name] is Status.PLANNED:
                seen[need.name] = need
                waiting += () if need.node.build else reversed(need.build_inputs)
        return [name for name, need in seen.items() if need.node.build]

    def _submit_and_wait(self) -> None:
        queue = self._queue
        while True:
            if not queue.failures:
                # Hold a lock, so that two runs do not both submit the same job.
                with self.context.store.locked(
                    f"jobs-{self.backend.profile.lock_name}", "this recipe's jobs"
                ):
                    queue.attach()
                    for job in self._replan():
                        job.number = job.result = None  # `gc` has since removed the job's result
                    self._create_jobs()
                    self._submit()
            if self.backend.detach or not queue.live:
                break
            queue.wait(for_all=bool(queue.failures) or not self._unsubmitted())
            self._await_results()
        if queue.failures:
            raise self._failure()

    def _failure(self) -> BuildError:
        (job, first), *others = self._queue.failures.items()
        first.message += "".join(f"\n{other.message}" for _, other in others)
        # Suggest `debug` only if the workspace is visible here. A node's local disk is not.
        kept = self.backend.profile.attempt(job.component).get("workspace")
        if first.details["state"] == client.FAILED and kept and saved_command(Path(kept)):
            recipe = shlex.quote(recipe_argument(self.context.recipe_file))
            first.hint += f"\nTo look around in the failed build: tfrecipe debug {recipe} {job.component}"
        return first

    def _replan(self) -> list[SlurmJob]:
        """Make the plan again, and return the jobs that succeeded but whose results are not in the store."""
        self.backend.learn_hosts()
        options = attrs.evolve(self.plan.options, use_caches=False)
        self.plan = make_plan(self.plan.lock, self.backend.isolation, self.context, options)
        done = {name: job for name, job in self._jobs.items() if job.result}
        earlier, self._statuses = self._statuses, initial_statuses(self.plan)
        for name in self.plan.present:
            if earlier[name] is not Status.SKIPPED:
                was_built = earlier[name] is Status.PLANNED or name in done
                self._statuses[name] = Status.BUILT if was_built else earlier[name]
        return [job for name, job in done.items() if self._statuses[name] is Status.PLANNED]

    def _await_results(self) -> None:
        deadline = time.monotonic() + FILE_DELAY_SECONDS
        while unseen := self._replan():
            if time.monotonic() > deadline:
                message = f"Slurm's {unseen[0].label} succeeded, but its result cannot be seen from here"
                hint = f"Every node must see the same {self.context.store.home}."
                raise BuildError("job-failed", message, hint, component=unseen[0].component)
            time.sleep(2)

    def _unsubmitted(self) -> list[Step]:
        waiting = {name for name, job in self._jobs.items() if not job.number}
        return [step for name, step in self.plan.steps.items() if name in waiting and self._needs_job(step)]

    def _submit(self) -> None:
        queue, isolation, steps = self._queue, self.backend.isolation, self._unsubmitted()
        if steps and not queue.failures:
            staged = prefetch.prefetch(self.plan, set(self._missing()), steps, isolation, self.context)
            self._statuses |= staged.statuses
            staged.raise_on_failure()
        for step in steps:
            job = self._jobs[step.name]
            # Bazel can list its downloads only once all the build's dependencies are built.
            if queue.failures or any(uses_bazel(step.node) or not need.number for need in job.needs):
                continue
            if uses_bazel(step.node):
                prefetch.fetch_for_bazel(self.plan, step, isolation, self.context)
            job.folder.write_spec(self._job_spec(step), self.plan.lock, self.context.store)
            queue.submit(job, self.backend.resources)

    def _job_spec(self, step: Step) -> JobSpec:
        plan, settings = self.plan, self.context.settings
        below = required_nodes(plan.lock, [step.name])
        return JobSpec(
            component=step.name,
            recipe=self.context.recipe_file,
            home=settings.home,
            build_dir=settings.build_dir,
            sandbox=settings.sandbox,
            offline=settings.offline,
            rebuild=step in plan.rebuilds,
            hosts=self.backend.hosts,
            hosts_topic=self.backend.hosts_topic,
            found={name: plan.steps[name].entry.key for name in below if plan.steps[name].found},
            keeps=sorted(self.context.store.used),
        )

    def _report_unfinished(self) -> None:
        if not (live := self._queue.live):
            return
        note = self.context.reporter.note
        note(f"left {pluralize(len(live), 'job')} with Slurm; run the command again to follow and finish")
        if self.backend.detach and (later := [step.name for step in self._unsubmitted()]):
            reason = "Bazel must first load a build whose needs are built"
            note(f"that run will submit {format_list(later)}: {reason}")
