"""The files through which `realize --on slurm` and its jobs speak, in a recipe's profile.

jobs/ID-NAME/ticket.json     what to build; while it is submitted, `gc` spares what it names
jobs/ID-NAME/ticket.lock     the lock as it was at submission
jobs/ID-NAME/submitted       Slurm's number for the job, until a run has told of its end
jobs/ID-NAME/slurm-N.log     what job N printed
jobs/ID-NAME/outcome-N.json  how it ended, unless it was killed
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
    """It holds no setting that could hold a credential: a job reads those for itself."""

    component: str
    recipe: Path
    home: Path
    build_dir: Path | None = None
    sandbox: str
    offline: bool = False
    rebuild: bool = False
    # The login node's, as builds' keys name it, and the topic under which jobs note their own.
    hosts: list[Host]
    hosts_topic: str
    # The keys of the `host` components that the build sees.
    found: dict[str, str]
    keeps: list[str]


@attrs.frozen(kw_only=True)
class JobResult:
    """`log` is that of a failed build. `differences` are the files that a rebuild made differently."""

    error: str = ""
    hint: str = ""
    log: Path | None = None
    notes: list[str] = attrs.Factory(list)
    warnings: list[str] = attrs.Factory(list)
    differences: list[str] = attrs.Factory(list)
    second_build: Path | None = None


@attrs.frozen
class JobFolder:
    path: Path

    @property
    def component(self) -> str:
        return self.path.name.partition("-")[2]

    @property
    def job_name(self) -> str:
        """The same on every run, so that Slurm itself can say whether the job is there already."""
        identity, _, component = self.path.name.partition("-")
        return f"tfrecipe-{component.encode('ascii', 'replace').decode()[:40]}-{identity}"

    @property
    def script(self) -> str:
        """Runs this very tfrecipe. It holds paths only, and each is quoted."""
        package = shlex.quote(str(Path(__file__).parents[2]))
        command = shlex.join([sys.executable, "-P", "-m", "tfrecipe", "job", str(self.path)])
        return f'#!/bin/sh\nexport PYTHONPATH={package}"${{PYTHONPATH:+:$PYTHONPATH}}"\nexec {command}\n'

    def write_spec(self, ticket: JobSpec, lock: Lock, store: Store) -> None:
        store.write(self.path / "ticket.lock", lock_text(lock).encode())
        store.write(self.path / "ticket.json", _encoded(ticket))

    def read_spec(self) -> tuple[JobSpec, Lock]:
        if (data := _read(self.path / "ticket.json")) is None:
            hint = "Slurm runs this command for `realize --on slurm`, whose store every node must see."
            raise InputError("no-ticket", f"{self.path} holds no job", hint)
        return converter.structure(data, JobSpec), read_lock(self.path / "ticket.lock")

    @property
    def submitted(self) -> int | None:
        text = read_or_empty(self.path / "submitted")
        return int(text) if text.isdigit() else None

    def mark_submitted(self, job: int) -> None:
        write_atomically(self.path / "submitted", str(job).encode())

    def mark_told(self) -> None:
        (self.path / "submitted").unlink(missing_ok=True)

    def drop_spec(self) -> None:
        """The logs stay."""
        for name in ("submitted", "ticket.json", "ticket.lock"):
            (self.path / name).unlink(missing_ok=True)

    def is_older_than(self, file: Path) -> bool:
        try:
            return (self.path / "ticket.json").stat().st_mtime <= file.stat().st_mtime
        except OSError:
            return False

    def log(self, job: int) -> Path:
        return self.path / log_name(job)

    def write_outcome(self, job: int, outcome: JobResult) -> None:
        write_atomically(self.path / f"outcome-{job}.json", _encoded(outcome))

    def outcome(self, job: int) -> JobResult | None:
        data = _read(self.path / f"outcome-{job}.json")
        return None if data is None else converter.structure(data, JobResult)


def job_folder(profile: Profile, component: str, identity: object) -> JobFolder:
    digest = hash_value([identity, os.fsencode(profile.folder).hex()])
    return JobFolder(profile.folder / "jobs" / f"{digest[:12]}-{component}")


def job_folders(profile: Profile) -> list[JobFolder]:
    return [JobFolder(path) for path in sorted(profile.folder.glob("jobs/*-*"))]


def hosts_topic(settings: Settings) -> str:
    """Other settings may lead to other nodes, or ask for an isolation that these did not give."""
    return f"hosts-{hash_value([settings.sandbox, settings.slurm_partition])[:8]}"


def noted_hosts(profile: Profile, topic: str) -> list[Host]:
    return list(profile.recall(topic).values())


def note_hosts(profile: Profile, topic: str, hosts: Iterable[Host]) -> None:
    profile.remember(topic, {hash_value(host)[:8]: host for host in hosts})


def _encoded(value: JobSpec | JobResult) -> bytes:
    return json.dumps({"format": FORMAT, **unstructure(value)}, indent=1).encode()


def _read(file: Path) -> dict[str, object] | None:
    if not (text := read_or_empty(file)):
        return None
    data = dict(json.loads(text))
    if (found := data.pop("format")) != FORMAT:
        message = f"{file} has format {found}, and this tfrecipe reads up to {FORMAT}"
        raise InputError("newer-format", message, "Use the tfrecipe that submitted the job.")
    return data
