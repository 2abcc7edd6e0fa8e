"""A run's jobs on Slurm: finding those of an earlier run, submitting, following, cancelling."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import attrs

from tfrecipe.errors import BuildError, InputError, MachineError
from tfrecipe.files import remove_tree
from tfrecipe.machine import read_or_empty
from tfrecipe.reporter import Reporter, Task
from tfrecipe.slurm import client
from tfrecipe.slurm.job_files import JobFolder, JobResult, job_folders
from tfrecipe.store.profile import Profile
from tfrecipe.text import pluralize

# NFS can take a minute to show one machine a file that another has made.
FILE_DELAY_SECONDS = 90
# The controller serves the whole cluster, so it is asked ever less often while nothing changes.
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_SILENCE = 0.5, 30, 1800
_KEPT_LOG_SECONDS = 30 * 86400
_TAIL_LINES, _TAIL_BYTES = 15, 8192

_AGAIN = "Run the command again to submit it anew"
_ENDINGS = {
    client.FAILED: ("job-failed", "failed", f"{_AGAIN}."),
    client.CANCELLED: ("job-cancelled", "was cancelled", f"{_AGAIN}; finished builds are kept."),
    client.TIMEOUT: (
        "job-timed-out",
        "reached its time limit",
        f"Raise slurm.time. {_AGAIN}; Bazel goes on where it stopped if its `build_dir` is still there.",
    ),
    client.OUT_OF_MEMORY: ("job-failed", "ran out of memory", "Raise slurm.memory, or lower slurm.cores."),
}


@attrs.define(eq=False)
class SlurmJob:
    """`number` is None until it is submitted, and `outcome` until it has succeeded."""

    folder: JobFolder
    needs: list["SlurmJob"] = attrs.field(factory=list, repr=False)
    number: int | None = None
    # While it is in the queue.
    seen: client.Listed | None = None
    outcome: JobResult | None = None

    @property
    def component(self) -> str:
        return self.folder.component

    @property
    def label(self) -> str:
        return f"job {self.number} ({self.component})"

    def waits_for(self, others: Sequence["SlurmJob"]) -> bool:
        return any(need in others or need.waits_for(others) for need in self.needs)


class JobQueue:
    def __init__(self, profile: Profile, reporter: Reporter) -> None:
        self.profile, self.reporter = profile, reporter
        # Each after its needs.
        self.all: list[SlurmJob] = []
        self.failures: dict[SlurmJob, BuildError] = {}

    @property
    def live(self) -> list[SlurmJob]:
        return [job for job in self.all if job.seen]

    def attach(self) -> None:
        """Take up what other runs have submitted. A job that Slurm ended is left to be submitted again."""
        unknown = [job for job in self.all if not job.number]
        rows = client.listed([job.folder.job_name for job in unknown])
        for job in unknown:
            own = [row for row in rows if row.name == job.folder.job_name]
            # One that is completing may be one that was just cancelled.
            if row := next(
                (row for row in own if not row.has_ended and row.state != client.COMPLETING), None
            ):
                job.number, job.seen = row.id, row
                if row.state == client.PENDING and any(not need.number for need in job.needs):
                    self._withdraw([job])  # it waits for a job that will never succeed
                else:
                    self.reporter.note(f"{job.label} is {_described(row)}")
            elif number := job.folder.submitted:
                job.number = number
                self._take_up(
                    job, next((row.state for row in own if row.id == number and row.has_ended), None)
                )

    def _take_up(self, job: SlurmJob, state: str | None) -> None:
        """A build that failed unseen would only fail again, so it is reported, once."""
        if not (failure := self._judge(job, state)):
            return
        if failure.details["state"] in (client.FAILED, client.OUT_OF_MEMORY):
            self.failures[job] = failure
            return
        if not job.waits_for(list(self.failures)):
            log = f" Its log: {failure.details['job_log']}" if "job_log" in failure.details else ""
            self.reporter.warn(f"{failure.message.splitlines()[0]} It is submitted again.{log}")
        job.number = None

    def submit(self, job: SlurmJob, resources: Sequence[str]) -> None:
        """Its ticket is written, and its needs are submitted or done."""
        folder, after = job.folder, [need.seen.id for need in job.needs if need.seen]
        try:
            job.number = client.submit(folder.script, folder.job_name, folder.path, after, resources)
        except InputError:
            # Slurm refuses a job whose need has failed meanwhile, and that failure is the news.
            if after and self._look() and self.failures:
                return
            raise
        job.seen = client.Listed(job.number, folder.job_name, client.PENDING, "")
        folder.mark_submitted(job.number)
        self.reporter.note(f"submitted {job.label}")

    def wait(self, for_all: bool) -> None:
        """Until one job or all end, or one fails. Then nothing new starts, but running builds finish."""
        if self.failures:
            waiting = [job for job in self.live if job.seen and job.seen.state == client.PENDING]
            self._withdraw(waiting)
            if self.live:
                cause = next(iter(self.failures.values())).message.splitlines()[0]
                self.reporter.warn(f"{cause.rstrip('.')}. Waiting for the running builds, to keep them.")
        if self.live:
            with self.reporter.task("follow", f"{pluralize(len(self.live), 'job')} on Slurm") as task:
                self._follow(0 if for_all else len(self.live) - 1, task)

    def _follow(self, until_left: int, task: Task) -> None:
        failed, pause, silent_since = len(self.failures), _FIRST_PAUSE, None
        while len(self.live) > until_left and len(self.failures) == failed:
            woken = self._rest(pause, task)
            try:
                changed, silent_since = self._look(), None
            except MachineError as error:
                # Jobs outlive a restart of the controller.
                if not silent_since:
                    self.reporter.warn(f"{error.message}; the jobs go on, and Slurm will be asked again")
                changed, silent_since = False, silent_since or time.monotonic()
                if time.monotonic() - silent_since > _LONGEST_SILENCE:
                    raise
            pause = _FIRST_PAUSE if changed or woken else min(pause * 1.3, _LONGEST_PAUSE)

    def _rest(self, seconds: float, task: Task) -> bool:
        """Returns True, and early, if a job writes its outcome meanwhile."""
        unfinished = [job for job in self.live if job.number and not job.folder.outcome(job.number)]
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, 1))
            logs = [(job, log) for job in self.live if (log := self._build_log(job))]
            for job, log in logs[:1]:
                task.output(f"{job.component}: {''.join(_last_lines(log)[-1:])}")
            if any(job.number and job.folder.outcome(job.number) for job in unfinished):
                return True
        return False

    def _look(self) -> bool:
        """Returns whether anything has changed."""
        rows = {row.id: row for row in client.listed([job.folder.job_name for job in self.live])}
        before = [job.seen for job in self.all]
        for job in self.live:
            row = rows.get(job.number or 0)
            if row and not row.has_ended:
                if row != job.seen and row.state != client.COMPLETING and row.where != "(None)":
                    self.reporter.note(f"{job.label} is {_described(row)}")
                job.seen = row
            elif job.waits_for(list(self.failures)):
                self._forget(job)
            else:
                job.seen = None
                if failure := self._judge(job, row.state if row else None):
                    self.failures[job] = failure
        return before != [job.seen for job in self.all]

    def _judge(self, job: SlurmJob, state: str | None) -> BuildError | None:
        """Of a job that has ended. `state` is None once Slurm has forgotten it."""
        assert job.number
        log, deadline = job.folder.log(job.number), time.monotonic() + FILE_DELAY_SECONDS
        while not (outcome := job.folder.outcome(job.number)):
            if state != client.COMPLETED or time.monotonic() > deadline:
                break
            time.sleep(1)
        if outcome:
            self.tell(outcome)
        if outcome and not outcome.error:
            job.outcome = outcome
            self.reporter.note(f"{job.label} is done")
            return None
        job.folder.mark_told()
        # Slurm's signal may reach the build first, whose failure is then not the cause.
        state = state or client.ending_in(read_or_empty(log)) or (client.FAILED if outcome else "UNKNOWN")
        return self._failure(job, state, outcome if state == client.FAILED else None)

    def tell(self, outcome: JobResult) -> None:
        for note in outcome.notes:
            self.reporter.note(note)
        for warning in outcome.warnings:
            self.reporter.warn(warning)

    def _failure(self, job: SlurmJob, state: str, outcome: JobResult | None) -> BuildError:
        assert job.number
        code, ending, hint = _ENDINGS.get(
            state, ("job-failed", f"ended with no result ({state})", f"{_AGAIN}.")
        )
        lines, job_log = [f"Slurm's {job.label} {ending}."], job.folder.log(job.number)
        details: dict[str, object] = {"component": job.component, "job": job.number, "state": state}
        build_log = outcome.log if outcome else self._build_log(job)
        if outcome:
            lines.append(outcome.error)
        elif build_log:
            lines += [*(f"  | {line}" for line in _last_lines(build_log)), f"  The build's log: {build_log}"]
        if job_log.exists():
            lines += [] if outcome else [f"  | {line}" for line in _last_lines(job_log)]
            lines.append(f"  The job's log: {job_log}")
            details |= {"job_log": str(job_log), "log": str(build_log or job_log)}
        elif state == client.FAILED:
            hint = f"It left no log, so its node may not see {self.profile.store.home}. All nodes must."
        return BuildError(code, "\n".join(lines), (outcome and outcome.hint) or hint, **details)

    def _build_log(self, job: SlurmJob) -> Path | None:
        """None until this job's build has begun."""
        log = self.profile.attempt(job.component).get("log")
        return Path(log) if log and job.folder.is_older_than(Path(log)) else None

    def cancel(self) -> None:
        """By name, since sbatch may have been cut short before it told a number."""
        rows = [row for row in client.listed([job.folder.job_name for job in self.all]) if not row.has_ended]
        client.cancel([row.id for row in rows])
        for job in self.live:
            self._forget(job)
        if rows:
            self.reporter.note(
                f"cancelled {pluralize(len(rows), 'job')}: {' '.join(str(r.id) for r in rows)}"
            )

    def _withdraw(self, jobs: Sequence[SlurmJob]) -> None:
        client.cancel([job.number for job in jobs if job.number])
        for job in jobs:
            self._forget(job)

    def _forget(self, job: SlurmJob) -> None:
        job.number = job.seen = None
        job.folder.mark_told()

    def clear_up_others(self) -> None:
        """Those of earlier states of the recipe. Hours may lie in one, so none is cancelled unasked."""
        own = [job.folder for job in self.all]
        others = [folder for folder in job_folders(self.profile) if folder not in own]
        live = {row.name: row for row in client.listed([f.job_name for f in others]) if not row.has_ended}
        for folder in others:
            row, replaced = live.get(folder.job_name), folder.component in {job.component for job in self.all}
            if row and replaced:
                self.reporter.warn(
                    f"job {row.id} builds {folder.component} as it was before, and may hold up the new one. "
                    f"To stop it: scancel {row.id}"
                )
            elif not row and time.time() - folder.path.stat().st_mtime > _KEPT_LOG_SECONDS:
                remove_tree(folder.path)
            elif replaced:
                folder.drop_spec()


def _described(row: client.Listed) -> str:
    where = row.where if row.where.startswith("(") else f"on {row.where}"
    return f"{row.state.lower()} {where}".removesuffix(" (None)")


def _last_lines(log: Path) -> list[str]:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        return file.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
    return []
