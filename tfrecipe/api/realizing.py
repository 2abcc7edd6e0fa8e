"""The `realize` operation."""

import os
import shlex
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from tfrecipe.api.fetching import (
    component_names,
    described,
    missing_declarations,
    read_bazel_sources,
    still_to_fetch,
)
from tfrecipe.api.locking import current_lock
from tfrecipe.api.project import RecipeLike, load, opened
from tfrecipe.api.results import ComponentResult, RealizeResult
from tfrecipe.api.settling import settle_realized
from tfrecipe.build import plan as planning
from tfrecipe.build.executor import Difference, Executor
from tfrecipe.build.isolation import Isolation
from tfrecipe.build.plan import Plan
from tfrecipe.build.promises import check_wheels
from tfrecipe.build.reasons import reasons_for
from tfrecipe.build.substitution import Substitution
from tfrecipe.environment import testing
from tfrecipe.environment.activation import activation_of
from tfrecipe.environment.assemble import Assembly
from tfrecipe.environment.generations import Generation, Generations, lock_hash
from tfrecipe.errors import CheckError, InputError, TfrecipeError, machine_errors
from tfrecipe.events import Reporter
from tfrecipe.files import copy_file, temporary_name
from tfrecipe.lockfile.model import ROLES_OUTSIDE_ENVIRONMENTS, Lock
from tfrecipe.machine import require_linux
from tfrecipe.recipe.model import Recipe
from tfrecipe.recipe.places import word_for
from tfrecipe.schema.values import NodeName
from tfrecipe.sources.base import Context
from tfrecipe.sources.bazel.fetching import label_of
from tfrecipe.store.profile import Profile

if TYPE_CHECKING:
    from tfrecipe.api.dispatching import Cluster


def realize(
    recipe: RecipeLike = None,
    *,
    locked: bool = False,
    offline: bool = False,
    dry_run: bool = False,
    only: Iterable[str] = (),
    rebuild: bool = False,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    on: str | None = None,
    detach: bool = False,
    reporter: Reporter | None = None,
) -> RealizeResult:
    """Lock if needed, then fetch, verify, patch, build, assemble and test.

    With `on="slurm"` the builds are Slurm's jobs, and with `detach` they are not waited for.
    An error that comes once there is a plan has, as `details["result"]`, the result so far.
    """
    require_linux()
    loaded = load(recipe)
    with opened(loaded.path, reporter, offline=offline or None, jobs=jobs) as context:
        if loaded.caution:
            context.reporter.warn(f"{loaded.name}: {loaded.caution}")
        lock = current_lock(loaded, context, locked, write=not dry_run)
        names = component_names(only, lock)
        if outside := [name for name in names if lock.components[name].role in ROLES_OUTSIDE_ENVIRONMENTS]:
            raise InputError(
                "usage", f"{outside[0]} is never built or installed", "`tfrecipe fetch --only` gets its file."
            )
        if not dry_run:
            wanted = planning.closure_of(lock, names or planning.goals_of(lock))
            planning.refuse_pending(lock, lock.components if locked else wanted)
        cluster = _cluster(on, detach, names, context)
        isolation = cluster.isolation if cluster else Isolation(context, may_fetch=not dry_run)
        substitution = Substitution(context)

        def plan_for(lock: Lock) -> Plan:
            make = partial(planning.make_plan, lock, names, rebuild, isolation, context, substitute=True)
            return make() if dry_run else substitution.settled(make)

        plan = plan_for(lock)
        missing = [step.name for step in plan.missing]
        if not (locked or dry_run) and read_bazel_sources(lock, missing, context):
            plan = plan_for(current_lock(loaded, context, locked))
        run = _Realization(loaded, plan, isolation, context, whole=not names)
        run.cluster = cluster
        if dry_run:
            return run.preview(locked)
        try:
            with machine_errors():
                return run.carry_out(Path(out) if out else None)
        except TfrecipeError as error:
            from tfrecipe.api.explaining import add_diagnoses

            error.details["result"] = run.result()
            add_diagnoses(error)
            raise


def _cluster(on: str | None, detach: bool, names: list[NodeName], context: Context) -> "Cluster | None":
    if on == "slurm":
        from tfrecipe.api.dispatching import Cluster

        return Cluster(context, names, detach)
    if on or detach:
        message = f"builds cannot run on '{on}'" if on else "only Slurm's jobs can be left to run"
        raise InputError("usage", message, "Use --on slurm.")
    return None


class _Realization:
    cluster: "Cluster | None" = None

    def __init__(
        self, recipe: Recipe, plan: Plan, isolation: Isolation, context: Context, whole: bool
    ) -> None:
        self.recipe, self.plan, self.isolation, self.context = recipe, plan, isolation, context
        self.profile = Profile(context.store, recipe.path)
        self.assembly = Assembly(plan, context.store) if whole else None
        last = self.profile.recall("inputs")
        self.reasons = {step.name: reasons_for(step, last.get(step.name)) for step in plan.missing}
        for step in plan.rebuilds:
            self.reasons.setdefault(step.name, ["to compare with its last result"])
        self.differences: dict[str, Difference] = {}
        self.wheels: list[Path] = []
        self.environment: Path | None = None
        self.generation: int | None = None
        self.tests: list[testing.TestResult] = []

    def preview(self, locked: bool) -> RealizeResult:
        for step in self.plan.rebuilds:
            step.status = planning.PLANNED
        here = [step for step in self.plan.missing if not step.offered]
        if here:
            from tfrecipe.api.fitness import warn_of_full_disk

            warn_of_full_disk(self.plan, self.context)
        for step in here:
            self.reasons[step.name] += [f"pending: {reason}" for reason in step.node.pending]
        inputs = still_to_fetch([step.node for step in here], self.isolation, self.context)
        bazels = [
            label_of(file)
            for step in here
            for file in missing_declarations(step.name, step.node, self.context)
        ]
        self.wheels = self._wheels()
        if self.assembly and self.assembly.entry.exists():
            self.environment = self.assembly.path
        result = attrs.evolve(
            self.result(), downloads=described(inputs, self.context), bazel_downloads=bazels
        )
        try:
            planning.refuse_pending(self.plan.lock, self.plan.lock.components if locked else ())
        except TfrecipeError as error:
            error.details["result"] = result
            raise
        return result

    def carry_out(self, out: Path | None) -> RealizeResult:
        if out:
            out.mkdir(parents=True, exist_ok=True)  # an unusable folder should not show only after hours
        if self.cluster:
            if not self.cluster.build(self.plan):
                return self.result()
            self.assembly = self.assembly and Assembly(self.plan, self.context.store)
        if self.plan.missing or self.plan.rebuilds:
            # The checks are loaded only when there is work, to keep a run without any quick.
            from tfrecipe.api.fitness import refuse_without_room

            refuse_without_room(self.plan, self.context)
        executor = Executor(self.plan, self.isolation, self.profile, self.context)
        self.differences = self.cluster.differences if self.cluster else executor.differences
        try:
            executor.run()
        except TfrecipeError as error:
            if "log" in error.details:
                reopen = f"{self._command('debug')} {error.details['component']}"
                error.hint = f"To look around in the failed build: {reopen}"
            raise
        finally:
            for step in self.plan.missing:
                step.status = planning.SKIPPED
        check_wheels(self.plan, self.context.reporter)
        self.wheels = [_copied(wheel, out) if out else wheel for wheel in self._wheels()]
        self._refuse_differences()
        if self.assembly:
            self._use(self.assembly)
            if not (out or self.plan.rebuilds or self.cluster):
                settle_realized(self.plan, self.assembly.entry, Generations(self.profile), self.context)
        return self.result()

    def _wheels(self) -> list[Path]:
        """Those of the recipe's own components, not of the sdists among their requirements."""
        steps = [
            step for step in self.plan.steps.values() if "@" not in step.name or step.name in self.plan.goals
        ]
        return [wheel for step in steps for wheel in step.entry.wheels]

    def _refuse_differences(self) -> None:
        lines = []
        for name, difference in sorted(self.differences.items()):
            first = self.plan.steps[NodeName(name)].path
            lines += [f"building {name} again gave other bytes:", *(f"  {file}" for file in difference.files)]
            lines += [f"  first build:  {first}", f"  second build: {difference.second_build}"]
        if lines:
            hint = "The first result stays in use. Look for times, random names or unsorted lists."
            raise CheckError("not-reproducible", "\n".join(lines), hint)

    def _use(self, assembly: Assembly) -> None:
        """Make the environment, and switch to it if its tests pass."""
        lock = self.plan.lock
        is_new = not assembly.entry.exists()
        assembly.make()
        self.environment = assembly.path
        activation = activation_of(assembly, lock.environment)
        if is_new:
            from tfrecipe.api.fitness import warn_of_unprovided

            warn_of_unprovided(assembly, activation, lock, self.context.reporter)
        generation = Generation(
            lock=lock_hash(lock), environment=assembly.path, activation=activation, tests=lock.tests
        )
        generations = Generations(self.profile)
        self.generation = generations.add(generation)
        self.tests = testing.run_tests(generation, self.profile, again=False)
        trial = f"{self._command('run')} --generation {self.generation} -- bash"
        state = (
            "is still the current one"
            if generations.current() == self.generation
            else "did not become current"
        )
        testing.refuse_failures(self.tests, f"The environment {state}. To try it: {trial}")
        generations.switch_to(self.generation)

    def _command(self, name: str) -> str:
        return f"tfrecipe {name} {shlex.quote(word_for(self.recipe.path))}"

    def result(self) -> RealizeResult:
        components = {}
        for name in self.plan.lock.components:
            step = self.plan.steps.get(name)
            difference = self.differences.get(name)
            components[str(name)] = ComponentResult(
                status=step.status if step else planning.SKIPPED,
                path=step.path if step and step.status not in (planning.SKIPPED, planning.FAILED) else None,
                isolation=step.isolation if step and step.node.build else None,
                cached=bool(step and step.offered),
                reasons=self.reasons.get(name, []),
                differences=difference.files if difference else [],
            )
        return RealizeResult(
            components=components,
            wheels=self.wheels,
            environment=self.environment,
            generation=self.generation,
            tests=self.tests,
            jobs=self.cluster.job_numbers if self.cluster else {},
        )


def _copied(wheel: Path, folder: Path) -> Path:
    copy = folder.absolute() / wheel.name
    copy_file(wheel, temporary := temporary_name(copy))
    return temporary.replace(copy)
