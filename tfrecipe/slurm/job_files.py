"""Read and write the files, in a recipe's profile, that `realize --on slurm` and its jobs exchange.

jobs/ID-NAME/ticket.json     the job's spec; while the job is submitted, `gc` keeps what it names
jobs/ID-NAME/ticket.lock     the lock as it was at submission
jobs/ID-NAME/submitted       Slurm's number for the job, until a run has reported its end
jobs/ID-NAME/slurm-N.log     what job N printed
jobs/ID-NAME/outcome-N.json  how job N ended, unless it was killed
"""

import json
import os
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

import attrs

from tfrecipe.config import Settings
from tfrecipe.digest import hash_value
from tfrecipe.errors import InputError
from tfrecipe.files import write_atomically
from tfrecipe.lockfile.io import lock_text, read_lock
from tfrecipe.lockfile.model import Lock
from tfrecipe.machine import read_or_empty
from tfrecipe.schema.converter import converter, unstructure
from tfrecipe.slurm.client import log_name
from tfrecipe.store.profile import Profile
from tfrecipe.store.store import Store

FORMAT = 1
Host = dict[str, str]


@attrs.frozen(kw_only=True)
class JobSpec:
    """Tells a job what to build.

    It holds no setting that could contain a credential: the job reads such settings itself.
    """

    component: str
    recipe: Path
    home: Path
    build_dir: Path | None = None
    sandbox: str
    offline: bool = False
    rebuild: bool = False
    # The login node's facts, as they appear in build keys, and the profile note where jobs add their nodes'.
    hosts: list[Host]
    hosts_topic: str
    # The keys of the `host` components that the build sees.
    found: dict[str, str]
    keeps: list[str]


@attrs.frozen(kw_only=True)
class JobResult:
    """Describes how a job ended.

    `log` is the log of a failed build. `differences` lists the files that a rebuild produced differently.
    """

    error: str = ""
    hint: str = ""
    log: Path | None = None
    notes: list[str] = attrs.Factory(list)
    warnings: list[str] = attrs.Factory(list)
    differences: list[str] = attrs.Factory(list)
    second_build: Path | None = None


@attrs.frozen
class JobFolder:
    """Reads and writes the files in a job's directory."""

    path: Path

    @property
    def component(self) -> str:
        """Return the name of the component that the job builds."""
        return self.path.name.partition("-")[2]

    @property
    def job_name(self) -> str:
        """Return the job's name in Slurm.

        It is the same on every run, so squeue shows whether the job exists.
        """
        identity, _, component = self.path.name.partition("-")
        return f"tfrecipe-{component.encode('ascii', 'replace').decode()[:40]}-{identity}"

    @property
    def script(self) -> str:
        """Return the batch script, which runs this same installation of tfrecipe.

        The only values in it are paths, and each is quoted.
        """
        package = shlex.quote(str(Path(__file__).parents[2]))
        command = shlex.join([sys.executable, "-P", "-m", "tfrecipe", "job", str(self.path)])
        return f'#!/bin/sh\nexport PYTHONPATH={package}"${{PYTHONPATH:+:$PYTHONPATH}}"\nexec {command}\n'

    def write_spec(self, spec: JobSpec, lock: Lock, store: Store) -> None:
        """Write the job's spec and a copy of the lock."""
        store.write(self.path / "ticket.lock", lock_text(lock).encode())
        store.write(self.path / "ticket.json", _encode(spec))

    def read_spec(self) -> tuple[JobSpec, Lock]:
        """Read the job's spec and lock, or raise `InputError` if the directory has no spec."""
        if (data := _read(self.path / "ticket.json")) is None:
            hint = "Slurm runs this command for `realize --on slurm`, whose store every node must see."
            raise InputError("no-ticket", f"{self.path} holds no job", hint)
        return converter.structure(data, JobSpec), read_lock(self.path / "ticket.lock")

    @property
    def submitted(self) -> int | None:
        """Return the job number that was recorded at submission, or None if there is no such record."""
        text = read_or_empty(self.path / "submitted")
        return int(text) if text.isdigit() else None

    def mark_submitted(self, job: int) -> None:
        """Record the number that Slurm gave the job."""
        write_atomically(self.path / "submitted", str(job).encode())

    def mark_reported(self) -> None:
        """Forget the job number, so that no later run reports the job's end again."""
        (self.path / "submitted").unlink(missing_ok=True)

    def drop_spec(self) -> None:
        """Remove the spec, the lock and the job number. The logs and results stay."""
        for name in ("submitted", "ticket.json", "ticket.lock"):
            (self.path / name).unlink(missing_ok=True)

    def is_older_than(self, file: Path) -> bool:
        """Return whether the spec was written no later than `file`, or False if either is missing."""
        try:
            return (self.path / "ticket.json").stat().st_mtime <= file.stat().st_mtime
        except OSError:
            return False

    def log(self, job: int) -> Path:
        """Return the path of the log of the job with this number."""
        return self.path / log_name(job)

    def write_result(self, job: int, result: JobResult) -> None:
        """Record how the job with this number ended."""
        write_atomically(self.path / f"outcome-{job}.json", _encode(result))

    def read_result(self, job: int) -> JobResult | None:
        """Read how the job with this number ended, or return None if it has written no result."""
        data = _read(self.path / f"outcome-{job}.json")
        return None if data is None else converter.structure(data, JobResult)


def job_folder(profile: Profile, component: str, identity: object) -> JobFolder:
    """Return the directory of a component's job, which is the same for the same profile and `identity`."""
    digest = hash_value([identity, os.fsencode(profile.folder).hex()])
    return JobFolder(profile.folder / "jobs" / f"{digest[:12]}-{component}")


def job_folders(profile: Profile) -> list[JobFolder]:
    """List all the job directories in a profile."""
    return [JobFolder(path) for path in sorted(profile.folder.glob("jobs/*-*"))]


def hosts_topic(settings: Settings) -> str:
    """Return the name of the profile note in which jobs record their nodes' facts.

    The name depends on the partition and the sandbox setting, because other values may lead to other nodes or
    need another isolation.
    """
    return f"hosts-{hash_value([settings.sandbox, settings.slurm_partition])[:8]}"


def noted_hosts(profile: Profile, topic: str) -> list[Host]:
    """Return the facts of the nodes that earlier jobs recorded under `topic`."""
    return list(profile.recall(topic).values())


def note_hosts(profile: Profile, topic: str, hosts: Iterable[Host]) -> None:
    """Record nodes' facts under `topic`, so that the login node can compute the keys of their results."""
    profile.remember(topic, {hash_value(host)[:8]: host for host in hosts})


def _encode(value: JobSpec | JobResult) -> bytes:
    return json.dumps({"format": FORMAT, **unstructure(value)}, indent=1).encode()


def _read(file: Path) -> dict[str, object] | None:
    if not (text := read_or_empty(file)):
        return None
    data = dict(json.loads(text))
    if (found := data.pop("format")) != FORMAT:
        message = f"{file} has format {found}, and this tfrecipe reads up to {FORMAT}"
        raise InputError("newer-format", message, "Use the tfrecipe that submitted the job.")
    return data
