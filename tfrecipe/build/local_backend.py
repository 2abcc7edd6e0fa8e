"""Run a plan on this machine, by turning its steps into jobs for the scheduler."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from tfrecipe.build import scheduler
from tfrecipe.build.fetch import FetchJobs
from tfrecipe.build.image_probe import probe_image
from tfrecipe.build.isolation import Isolation
from tfrecipe.build.kinds import BUILDERS
from tfrecipe.build.outcomes import Difference, Outcomes, Status, initial_statuses
from tfrecipe.build.plan import Plan, Step, missing_inputs
from tfrecipe.build.postcheck import check_version
from tfrecipe.build.reproducibility import differences
from tfrecipe.build.runner import run_build
from tfrecipe.build.scheduler import Job
from tfrecipe.build.workspace import Workspace, workspace_folder
from tfrecipe.catalog.roles import NVIDIA_ROLES
from tfrecipe.errors import StoppedError, TfrecipeError, blaming, machine_errors
from tfrecipe.files import remove_tree
from tfrecipe.lockfile.pins import FilePin
from tfrecipe.prefix.wheel_workers import WheelWorkers
from tfrecipe.sandbox.command import IMAGE
from tfrecipe.schema.types import NodeName
from tfrecipe.sources.base import Context, Preparation, UnpackTarget
from tfrecipe.sources.kinds import inputs_of, preparations_of, scratch_copy, unpack_source
from tfrecipe.store.manifest import seal
from tfrecipe.store.profile import Profile
from tfrecipe.store.store import StagingDir

_NVIDIA_TERMS = (
    "{} is NVIDIA's, and by using it you accept NVIDIA's licence terms for it. "
    "They come with the file or its download page, and limit passing it on."
)


class LocalBackend:
    """Carries out plans on this machine. `profile` is where it records logs and the inputs of results."""

    def __init__(self, isolation: Isolation, context: Context, profile: Profile | None = None) -> None:
        self.isolation, self._context = isolation, context
        self._profile = profile or Profile(context.store, context.recipe_file)

    def run(self, plan: Plan) -> Outcomes:
        """Fetch, unpack and build the missing steps, and then the rebuilds."""
        executor, failure = _Executor(plan, self.isolation, self._profile, self._context), None
        try:
            with machine_errors():
                executor.run()
        except TfrecipeError as error:
            failure = error
        return Outcomes(
            plan=plan, statuses=executor.statuses, differences=executor.differences, error=failure
        )


class _Executor:
    """Runs a plan once. `statuses` says how far each step came, even after an error."""

    def __init__(self, plan: Plan, isolation: Isolation, profile: Profile, context: Context) -> None:
        self.plan, self.isolation, self.profile, self.context = plan, isolation, profile, context
        self.statuses = initial_statuses(plan)
        self.differences: dict[NodeName, Difference] = {}
        self._workers = WheelWorkers(context.store)

    def run(self) -> None:
        missing, rebuilds = self.plan.missing, self.plan.rebuilds
        if (missing or rebuilds) and not self.plan.options.fetch_only:
            # Imported only when there is work, so that a run with nothing to do stays fast.
            from tfrecipe.build.preflight import require_resources

            require_resources(self.plan, self.context)
        self.statuses |= {step.name: Status.SKIPPED for step in missing}
        if missing:
            self.profile.note_plan(step.entry.key for step in self.plan.steps.values())
        for step in self.plan.steps.values():
            if step.name in self.plan.present:
                self._guarded(lambda step, _: check_version(step), step, 0)
        nodes = {step.name: step.node for step in (*missing, *rebuilds)}
        fetching = FetchJobs(list(missing_inputs(nodes.values(), self.context)), self.context, nodes)
        try:
            fetching.run(self._make_jobs(fetching.jobs), first=self._settle_isolation)
        finally:
            self._workers.close()
            for step in missing if fetching.failed else ():
                if any(wanted.id in fetching.failed for wanted in inputs_of(step.node, self.context)):
                    self.statuses[step.name] = Status.FAILED
            self._record_in_profile()

    def _settle_isolation(self) -> None:
        """Check the sandbox before any download, since the downloads are useless if no build can run."""
        isolations = {step.isolation for step in (*self.plan.missing, *self.plan.rebuilds)}
        if IMAGE in isolations:
            _ = self.isolation.image_runner
        elif isolations - {None}:
            self.isolation.warn_if_forced()

    def _make_jobs(self, fetches: dict[str, Job]) -> list[Job]:
        trials: list[Job] = []
        prepared = self._preparations(fetches)
        job_of: dict[Step, Job] = {}

        def fetches_of(step: Step) -> list[Job]:
            return [
                fetches[wanted.id] for wanted in inputs_of(step.node, self.context) if wanted.id in fetches
            ]

        def job_for(step: Step, run: Callable[[Step, int], None], after: Iterable[Step]) -> Job:
            waits = [*fetches_of(step), *(job_of[other] for other in after if other in job_of)]
            waits += [prepared[wanted] for wanted in preparations_of(step.node) if wanted in prepared]
            guarded = partial(self._guarded, run, step)
            if not (build := step.node.build):
                return Job(lane=scheduler.UNPACK, run=guarded, after=waits)
            builder = BUILDERS[build.kind]
            lane = scheduler.LONG_BUILD if builder.incremental else scheduler.BUILD
            return Job(
                lane=lane,
                run=guarded,
                after=waits,
                job_memory=(build.job_memory_mb or builder.job_memory_mb) << 20,
            )

        for step in self.plan.missing:
            if step.node.build and step.node.patches and any(need in job_of for need in step.build_inputs):
                trial = partial(self._guarded, self._try_patches, step)
                trials.append(Job(lane=scheduler.UNPACK, run=trial, after=fetches_of(step)))
            only_loads = self.plan.options.fetch_only and step.name in self.plan.goals
            job_of[step] = job_for(step, self._load if only_loads else self._make, step.build_inputs)
        rebuild = [job_for(step, self._rebuild, (step, *step.build_inputs)) for step in self.plan.rebuilds]
        # The workers' memory is better left to the builds.
        dismissal = Job(
            lane=scheduler.PREPARE, run=lambda _: self._workers.close(), after=[*prepared.values()]
        )
        return [*fetches.values(), *trials, *prepared.values(), dismissal, *job_of.values(), *rebuild]

    def _preparations(self, fetches: dict[str, Job]) -> dict[str, Job]:
        """Make a job for each download that can be worked on alone, as soon as it is there."""
        works = {
            wanted: partial(self._guarded, partial(self._prepare, work), step)
            for step in reversed(self.plan.missing)
            for wanted, work in preparations_of(step.node).items()
        }
        return {
            wanted: Job(
                lane=scheduler.PREPARE,
                run=works[wanted],
                after=[fetches[wanted]] if wanted in fetches else [],
            )
            for wanted in (*fetches, *works)
            if wanted in works
        }

    def _guarded(self, run: Callable[[Step, int], None], step: Step, jobs: int) -> None:
        try:
            with blaming(step.name):
                run(step, jobs)
        except StoppedError:
            raise
        except Exception:
            self.statuses[step.name] = Status.FAILED
            raise

    def _try_patches(self, step: Step, jobs: int) -> None:
        """Apply the patches to a scratch copy, so that a bad patch fails before the toolchain is ready."""
        with scratch_copy(step.name, step.node, self.context):
            pass

    def _prepare(self, work: Preparation, step: Step, jobs: int) -> None:
        work(self._workers)

    def _load(self, step: Step, jobs: int) -> None:
        self._build("load", step, None, jobs)

    def _make(self, step: Step, jobs: int) -> None:
        def fill(staging: StagingDir) -> None:
            if step.node.build:
                if openings := self._build("build", step, staging.path, jobs).openings:
                    record["openings"] = openings
                self._inspect(step, staging.path)
                return
            if step.isolation:
                probe_image(self._workspace(step), staging.path)
                return
            if step.node.role in NVIDIA_ROLES and isinstance(step.node.source, FilePin):
                self.context.reporter.note(_NVIDIA_TERMS.format(step.node.source.filename))
            with self.context.reporter.task("unpack", step.name):
                needs = {str(need.name): need.entry for need in step.build_inputs}
                unpack_source(UnpackTarget(staging, step.name, step.node, needs), self.context)

        record: dict[str, object] = {"inputs": step.inputs, "isolation": step.isolation}
        was_made = self.context.store.make(step.entry, fill, record)
        self.statuses[step.name] = Status.BUILT if was_made else Status.REUSED
        check_version(step)

    def _inspect(self, step: Step, result: Path) -> None:
        from tfrecipe.build.gpu_code_check import refuse_unfit_wheels

        folder = workspace_folder(step, self.context)
        aside = folder.with_name(f"{folder.name}.refused")
        refuse_unfit_wheels(result, step.node, self.plan.lock, aside, self.context.reporter)

    def _rebuild(self, step: Step, jobs: int) -> None:
        folder = workspace_folder(step, self.context)
        second = folder.with_name(f"{folder.name}.rebuilt")
        with self.context.store.locked(step.entry.key, step.name):
            remove_tree(second)
            second.mkdir(parents=True)
            self._build("rebuild", step, second, jobs)
            if files := differences(step.entry, second, seal(second, {})):
                self.differences[step.name] = Difference(files, second)
            else:
                remove_tree(second)
        self.statuses[step.name] = Status.BUILT

    def _build(self, verb: str, step: Step, destination: Path | None, jobs: int) -> Workspace:
        rebuild = verb == "rebuild"
        # A warm Bazel would not ask for the downloads that it has unpacked before.
        workspace = self._workspace(step, fresh_state=rebuild or destination is None)
        workspace.may_open &= step not in self.plan.rebuilds
        log = self.context.store.log(step.entry)
        log = log if verb == "build" else log.with_suffix(f".{verb}.log")
        self.profile.note_attempt(step.name, log, workspace.folder)
        with self.context.reporter.task(verb, step.name) as task:
            run_build(workspace, destination, log, jobs, task)
        return workspace

    def _workspace(self, step: Step, fresh_state: bool = False) -> Workspace:
        runner = self.isolation.image_runner if step.isolation == IMAGE else self.isolation.bwrap
        return Workspace(step, self.plan.lock, runner, self.context, fresh_state)

    def _record_in_profile(self) -> None:
        done = [step for step in self.plan.steps.values() if self.statuses[step.name].has_result]
        for step in done:
            if step.node.build and self.statuses[step.name] is Status.REUSED:
                log, folder = self.context.store.log(step.entry), workspace_folder(step, self.context)
                self.profile.note_attempt(step.name, log, folder)
        self.profile.remember("inputs", {step.name: step.inputs for step in done})
