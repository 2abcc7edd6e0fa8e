"""Call Slurm's commands: sbatch, squeue and scancel. Slurm's accounting is not needed."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Sequence
from pathlib import Path

import attrs

from tfrecipe.config import Settings
from tfrecipe.errors import InputError, MachineError

PENDING, COMPLETING, COMPLETED = "PENDING", "COMPLETING", "COMPLETED"
FAILED, CANCELLED, TIMEOUT, OUT_OF_MEMORY = "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY"
# A job in any other state may yet run.
_ENDED = {COMPLETED, FAILED, CANCELLED, TIMEOUT, OUT_OF_MEMORY}
_ENDED |= {"BOOT_FAIL", "DEADLINE", "NODE_FAIL", "PREEMPTED", "REVOKED"}

_OPTIONS = {
    "slurm_partition": "--partition=",
    "slurm_account": "--account=",
    "slurm_qos": "--qos=",
    # Unlike --gpus, this works with every one of Slurm's select plugins.
    "slurm_gpus": "--gres=gpu:",
    "slurm_cores": "--cpus-per-task=",
    "slurm_memory": "--mem=",
    "slurm_time": "--time=",
}
# With any of these options, tfrecipe could not find, follow or order its jobs.
_RESERVED = (
    *("--array", "--chdir", "--clusters", "--dependency", "--error", "--job-name"),
    *("--kill-on-invalid-dep", "--output", "--quiet", "--test-only", "--wait", "--wrap"),
)
# These variables would hide jobs, make a command prompt or block, or be mistaken for a job's allocation.
_UNWANTED = ("SQUEUE_", "SCANCEL_", "SBATCH_ARRAY_INX", "SBATCH_CLUSTERS", "SBATCH_WAIT", "SLURM_MEM_PER_")
_UNREACHABLE = re.compile(r"Unable to contact|timed out|configuration source|Zero Bytes|Munge", re.IGNORECASE)
_TIMEOUT_SECONDS = 300


@attrs.frozen
class QueueEntry:
    """Describes a job as squeue shows it. `where` is the job's node, or the reason that it waits."""

    id: int
    name: str
    state: str
    where: str

    @property
    def has_ended(self) -> bool:
        """Return whether the job is in a final state."""
        return self.state in _ENDED


def resource_options(settings: Settings) -> list[str]:
    """Return the sbatch options for the settings, or raise `InputError` if they would break job tracking."""
    if "\\" in str(settings.home):
        message = f"Slurm cannot write a job's log below {settings.home}, for the backslash in that path"
        raise InputError("bad-config", message, "Point TFRECIPE_HOME at another folder.")
    for option in settings.slurm_options:
        # sbatch accepts any unambiguous prefix of an option's name.
        if any(reserved.startswith(option.partition("=")[0]) for reserved in _RESERVED):
            message = (
                f"slurm.options cannot hold {option.partition('=')[0]}: tfrecipe could not follow its jobs"
            )
            raise InputError("bad-config", message, "Remove it. For another cluster, set SLURM_CLUSTERS.")
    values = attrs.asdict(settings, recurse=False) | {"slurm_cores": settings.slurm_cores or settings.jobs}
    chosen = [f"{option}{values[name]}" for name, option in _OPTIONS.items() if values[name]]
    # Export the environment, because Python and Apptainer may come from environment modules.
    return ["--nodes=1", "--ntasks=1", "--export=ALL", *chosen, *settings.slurm_options]


def log_name(job: int | str) -> str:
    """Return the file name of a job's log."""
    return f"slurm-{job}.log"


def submit(script: str, name: str, folder: Path, after: Collection[int], resources: Sequence[str]) -> int:
    """Submit a script and return its job number.

    The job runs and logs in `folder`, once all the jobs in `after` have succeeded.
    """
    words = [*resources, "--parsable", f"--job-name={name}", "--open-mode=append"]
    log = f"{str(folder).replace('%', '%%')}/{log_name('%j')}"
    words += [f"--chdir={folder}", f"--output={log}", f"--error={log}"]
    if after:
        # Without --kill-on-invalid-dep, a job whose dependency has failed stays in the queue for ever.
        words += [f"--dependency=afterok:{':'.join(map(str, after))}", "--kill-on-invalid-dep=yes"]
    answer = _run_command("sbatch", words, script)
    # A site's wrapper may print a greeting first.
    if numbers := re.findall(r"^(\d+)(?:;\S+)?$", answer, re.MULTILINE):
        return int(numbers[-1])
    raise MachineError("slurm-failed", f"sbatch gave no job number: {answer.strip()}", "Look at `squeue`.")


def list_jobs(names: Collection[str]) -> list[QueueEntry]:
    """List this user's jobs that have these names. Slurm forgets a job some minutes after it ends."""
    words = ["--noheader", "--all", "--states=all", f"--user={os.getuid()}", f"--name={','.join(names)}"]
    answer = _run_command("squeue", [*words, "--format=%A|%j|%T|%R"]) if names else ""
    rows = re.findall(r"^(\d+)\|([^|]*)\|(\w+)\|(.*)$", answer, re.MULTILINE)
    return [QueueEntry(int(number), name, state, where) for number, name, state, where in rows]


def cancel(jobs: Collection[int]) -> None:
    """Cancel the jobs with these numbers."""
    if jobs:
        _run_command("scancel", ["--quiet", *map(str, jobs)])


def end_state_from_log(log: str) -> str | None:
    """Read from a job's log how Slurm ended it, for a job that Slurm has since forgotten."""
    if re.search(r"Detected \d+ oom[-_]kill event", log):
        return OUT_OF_MEMORY
    if found := re.search(r"\*\*\* JOB \d+ ON \S+ CANCELLED AT \S+( DUE TO TIME LIMIT)?", log):
        return TIMEOUT if found[1] else CANCELLED
    return None


def require_slurm() -> None:
    """Raise `MachineError` unless sbatch, squeue and scancel are on PATH."""
    for program in ("sbatch", "squeue", "scancel"):
        if not shutil.which(program):
            hint = "Run this on a login node, perhaps after `module load slurm`, or leave out --on."
            raise MachineError("no-slurm", f"{program} is not on PATH", hint)


def _run_command(program: str, words: Sequence[str], text: str = "") -> str:
    try:
        done = subprocess.run(
            [program, *words],
            input=os.fsencode(text),
            capture_output=True,
            env={name: value for name, value in os.environ.items() if not name.startswith(_UNWANTED)},
            timeout=_TIMEOUT_SECONDS,
            start_new_session=True,  # so that a second Ctrl-C does not stop scancel
        )
    except subprocess.TimeoutExpired as error:
        message = f"{program} gave no answer within {_TIMEOUT_SECONDS} s"
        raise MachineError("slurm-failed", message, "Run the command again once `sinfo` answers.") from error
    if done.returncode == 0:
        return done.stdout.decode(errors="replace")
    stderr = done.stderr.decode(errors="replace").strip() or f"{program} exited with {done.returncode}"
    if program == "sbatch" and not _UNREACHABLE.search(stderr):
        hint = "Correct the [slurm] settings. `sinfo` lists the partitions and their limits."
        raise InputError("slurm-refused", f"Slurm refused a job: {stderr}", hint)
    raise MachineError("slurm-failed", stderr, "Run the command again once `sinfo` answers.")
