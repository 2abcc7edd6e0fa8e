"""Manage a run's Slurm jobs: attach to an earlier run's jobs, and submit, follow and cancel jobs."""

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
# The controller serves the whole cluster, so polling slows down while nothing changes.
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
    """Tracks a build's job. `number` is None until it is submitted, and `result` until it has succeeded."""

    folder: JobFolder
    needs: list["SlurmJob"] = attrs.field(factory=list, repr=False)
    number: int | None = None
    # The job's last row in squeue, while it is in the queue.
    seen: client.QueueEntry | None = None
    result: JobResult | None = None

    @property
    def component(self) -> str:
        """Return the name of the component that the job builds."""
        return self.folder.component

    @property
    def label(self) -> str:
        """Return the job's number and component, as messages show them."""
        return f"job {self.number} ({self.component})"

    def waits_for(self, others: Sequence["SlurmJob"]) -> bool:
        """Return whether this job depends on any of `others`, directly or indirectly."""
        return any(need in others or need.waits_for(others) for need in self.needs)


class JobQueue:
    """Submits and follows a run's jobs, and collects their errors in `failures`."""

    def __init__(self, profile: Profile, reporter: Reporter) -> None:
        self.profile, self.reporter = profile, reporter
        # Each job comes after the jobs that it needs.
        self.jobs: list[SlurmJob] = []
        self.failures: dict[SlurmJob, BuildError] = {}

    @property
    def live(self) -> list[SlurmJob]:
        """List the jobs that were pending or running when last seen."""
        return [job for job in self.jobs if job.seen]

    def attach(self) -> None:
        """Adopt the jobs that other runs have submitted.

        A job that Slurm ended is left to be submitted again.
        """
        unknown = [job for job in self.jobs if not job.number]
        rows = client.list_jobs([job.folder.job_name for job in unknown])
        for job in unknown:
            own = [row for row in rows if row.name == job.folder.job_name]
            # Skip a completing job, because it may have just been cancelled.
            if row := next(
                (row for row in own if not row.has_ended and row.state != client.COMPLETING), None
            ):
                job.number, job.seen = row.id, row
                if row.state == client.PENDING and any(not need.number for need in job.needs):
                    self._withdraw([job])  # it waits for a job that will never succeed
                else:
                    self.reporter.note(f"{job.label} is {_describe(row)}")
            elif number := job.folder.submitted:
                job.number = number
                self._adopt_ended(
                    job, next((row.state for row in own if row.id == number and row.has_ended), None)
                )

    def _adopt_ended(self, job: SlurmJob, state: str | None) -> None:
        """Handle a job that ended while no run followed it.

        A failed build would only fail again, so it is reported, once. A job that Slurm ended is submitted
        again.
        """
        if not (failure := self._collect_result(job, state)):
            return
        if failure.details["state"] in (client.FAILED, client.OUT_OF_MEMORY):
            self.failures[job] = failure
            return
        if not job.waits_for(list(self.failures)):
            log = f" Its log: {failure.details['job_log']}" if "job_log" in failure.details else ""
            self.reporter.warn(f"{failure.message.splitlines()[0]} It is submitted again.{log}")
        job.number = None

    def submit(self, job: SlurmJob, resources: Sequence[str]) -> None:
        """Submit a job. Its spec must be written, and the jobs that it needs must be submitted or done."""
        folder, after = job.folder, [need.seen.id for need in job.needs if need.seen]
        try:
            job.number = client.submit(folder.script, folder.job_name, folder.path, after, resources)
        except InputError:
            # Slurm refuses a job whose dependency has failed meanwhile. Report that failure instead.
            if after and self._poll() and self.failures:
                return
            raise
        job.seen = client.QueueEntry(job.number, folder.job_name, client.PENDING, "")
        folder.mark_submitted(job.number)
        self.reporter.note(f"submitted {job.label}")

    def wait(self, for_all: bool) -> None:
        """Wait until a job ends, or with `for_all` until all end, but return early if a job fails.

        After a failure, the next call cancels the pending jobs and lets the running builds finish.
        """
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
            woken = self._sleep(pause, task)
            try:
                changed, silent_since = self._poll(), None
            except MachineError as error:
                # Jobs outlive a restart of the controller.
                if not silent_since:
                    self.reporter.warn(f"{error.message}; the jobs go on, and Slurm will be asked again")
                changed, silent_since = False, silent_since or time.monotonic()
                if time.monotonic() - silent_since > _LONGEST_SILENCE:
                    raise
            pause = _FIRST_PAUSE if changed or woken else min(pause * 1.3, _LONGEST_PAUSE)

    def _sleep(self, seconds: float, task: Task) -> bool:
        """Sleep while showing a build's last log line. Return True, early, if a job writes its result."""
        unfinished = [job for job in self.live if job.number and not job.folder.read_result(job.number)]
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, 1))
            logs = [(job, log) for job in self.live if (log := self._build_log(job))]
            for job, log in logs[:1]:
                task.output(f"{job.component}: {''.join(_last_lines(log)[-1:])}")
            if any(job.number and job.folder.read_result(job.number) for job in unfinished):
                return True
        return False

    def _poll(self) -> bool:
        """Update the live jobs from squeue, and return whether anything has changed."""
        rows = {row.id: row for row in client.list_jobs([job.folder.job_name for job in self.live])}
        before = [job.seen for job in self.jobs]
        for job in self.live:
            row = rows.get(job.number or 0)
            if row and not row.has_ended:
                if row != job.seen and row.state != client.COMPLETING and row.where != "(None)":
                    self.reporter.note(f"{job.label} is {_describe(row)}")
                job.seen = row
            elif job.waits_for(list(self.failures)):
                self._forget(job)
            else:
                job.seen = None
                if failure := self._collect_result(job, row.state if row else None):
                    self.failures[job] = failure
        return before != [job.seen for job in self.jobs]

    def _collect_result(self, job: SlurmJob, state: str | None) -> BuildError | None:
        """Read an ended job's result, and return its error if it failed.

        `state` is None if Slurm has forgotten the job.
        """
        assert job.number
        log, deadline = job.folder.log(job.number), time.monotonic() + FILE_DELAY_SECONDS
        while not (result := job.folder.read_result(job.number)):
            if state != client.COMPLETED or time.monotonic() > deadline:
                break
            time.sleep(1)
        if result:
            self.report_messages(result)
        if result and not result.error:
            job.result = result
            self.reporter.note(f"{job.label} is done")
            return None
        job.folder.mark_reported()
        # Prefer Slurm's state: its signal may kill the build first, whose failure is then not the cause.
        state = (
            state or client.end_state_from_log(read_or_empty(log)) or (client.FAILED if result else "UNKNOWN")
        )
        return self._failure(job, state, result if state == client.FAILED else None)

    def report_messages(self, result: JobResult) -> None:
        """Report the notes and warnings that a job saved."""
        for note in result.notes:
            self.reporter.note(note)
        for warning in result.warnings:
            self.reporter.warn(warning)

    def _failure(self, job: SlurmJob, state: str, result: JobResult | None) -> BuildError:
        assert job.number
        code, ending, hint = _ENDINGS.get(
            state, ("job-failed", f"ended with no result ({state})", f"{_AGAIN}.")
        )
        lines, job_log = [f"Slurm's {job.label} {ending}."], job.folder.log(job.number)
        details: dict[str, object] = {"component": job.component, "job": job.number, "state": state}
        build_log = result.log if result else self._build_log(job)
        if result:
            lines.append(result.error)
        elif build_log:
            lines += [*(f"  | {line}" for line in _last_lines(build_log)), f"  The build's log: {build_log}"]
        if job_log.exists():
            lines += [] if result else [f"  | {line}" for line in _last_lines(job_log)]
            lines.append(f"  The job's log: {job_log}")
            details |= {"job_log": str(job_log), "log": str(build_log or job_log)}
        elif state == client.FAILED:
            hint = f"It left no log, so its node may not see {self.profile.store.home}. All nodes must."
        return BuildError(code, "\n".join(lines), (result and result.hint) or hint, **details)

    def _build_log(self, job: SlurmJob) -> Path | None:
        """Return the path of the build's log, or None until this job's build has begun."""
        log = self.profile.attempt(job.component).get("log")
        return Path(log) if log and job.folder.is_older_than(Path(log)) else None

    def cancel(self) -> None:
        """Cancel this run's jobs.

        They are found by name, since sbatch may have been interrupted before it printed a number.
        """
        rows = [
            row for row in client.list_jobs([job.folder.job_name for job in self.jobs]) if not row.has_ended
        ]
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
        job.folder.mark_reported()

    def clean_up_old_jobs(self) -> None:
        """Clean up the job directories of earlier versions of the recipe.

        A live job may hold hours of work, so it is never cancelled here.
        """
        own = [job.folder for job in self.jobs]
        others = [folder for folder in job_folders(self.profile) if folder not in own]
        live = {row.name: row for row in client.list_jobs([f.job_name for f in others]) if not row.has_ended}
        for folder in others:
            row, replaced = (
                live.get(folder.job_name),
                folder.component in {job.component for job in self.jobs},
            )
            if row and replaced:
                self.reporter.warn(
                    f"job {row.id} builds {folder.component} as it was before, and may hold up the new one. "
                    f"To stop it: scancel {row.id}"
                )
            elif not row and time.time() - folder.path.stat().st_mtime > _KEPT_LOG_SECONDS:
                remove_tree(folder.path)
            elif replaced:
                folder.drop_spec()


def _describe(row: client.QueueEntry) -> str:
    where = row.where if row.where.startswith("(") else f"on {row.where}"
    return f"{row.state.lower()} {where}".removesuffix(" (None)")


def _last_lines(log: Path) -> list[str]:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        return file.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
    return []
