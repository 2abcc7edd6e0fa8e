"""Define the interface of a backend, which carries out a plan, and the outcomes that it returns."""

import enum
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import attrs

from tfrecipe.build.isolation import Isolation
from tfrecipe.build.plan import Plan, Step
from tfrecipe.errors import TfrecipeError
from tfrecipe.schema.types import NodeName


class Status(enum.StrEnum):
    """Says how far a step has come. The values appear in the JSON output of `realize`."""

    BUILT = "built"
    REUSED = "reused"
    SUBSTITUTED = "substituted"
    SKIPPED = "skipped"
    PLANNED = "planned"
    FAILED = "failed"

    @property
    def has_result(self) -> bool:
        """Tell whether the step's result can be used."""
        return self in (Status.BUILT, Status.REUSED, Status.SUBSTITUTED)


@attrs.frozen
class Difference:
    """Names the files in which a rebuild differs from the first build, and where the rebuild was kept."""

    files: list[str]
    second_build: Path


@attrs.frozen(kw_only=True)
class Outcomes:
    """Records what became of each step of a plan.

    `plan` can differ from the one that the backend was given, because a Slurm node can decide a key.
    """

    plan: Plan
    statuses: Mapping[NodeName, Status]
    differences: Mapping[NodeName, Difference] = attrs.Factory(dict)
    # Slurm's job ids, by component.
    jobs: Mapping[str, int] = attrs.Factory(dict)
    # True if jobs are still queued or running, and were not waited for.
    detached: bool = False
    # The error that stopped the run. The other fields then say how far it came.
    error: TfrecipeError | None = None

    def completed_steps(self) -> list[Step]:
        """List the steps whose results can be used, in build order."""
        return [step for name, step in self.plan.steps.items() if self.statuses[name].has_result]

    def raise_on_failure(self) -> None:
        """Raise the error that stopped the run, if there was one."""
        if self.error:
            raise self.error


class Backend(Protocol):
    """Runs builds in one place: this machine, or a Slurm cluster."""

    @property
    def isolation(self) -> Isolation:
        """Return the isolation that its builds have, which a plan for it must be made with."""

    def run(self, plan: Plan) -> Outcomes:
        """Carry out the plan. A failure is not raised, but returned in `Outcomes.error`."""


def initial_statuses(plan: Plan) -> dict[NodeName, Status]:
    """Return each step's status before any work is done."""
    return (
        dict.fromkeys(plan.steps, Status.SKIPPED)
        | dict.fromkeys(plan.present, Status.REUSED)
        | dict.fromkeys(plan.substituted, Status.SUBSTITUTED)
        | {step.name: Status.PLANNED for step in plan.missing}
    )
