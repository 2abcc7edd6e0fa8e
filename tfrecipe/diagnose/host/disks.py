"""Probe the file system under a folder: its type, and the space that is left for this user."""

import os
import re
import shutil
from pathlib import Path

import attrs

from tfrecipe.diagnose.host.commands import ask
from tfrecipe.machine import read_or_empty

_QUOTA_SECONDS = 5
# Used, soft limit, hard limit and grace, for kilobytes and then for files. A star marks an exceeded limit.
_QUOTA_ROW = r"\s+(\d+)\*?\s+(\d+)\s+(\d+)\s+\S+\s+(\d+)\*?\s+(\d+)\s+(\d+)"


@attrs.frozen(kw_only=True)
class Disk:
    """Describes the file system under a folder.

    A limit that does not exist is None, and the quota figures are what remains of the quota.
    """

    path: Path
    mount: Path
    file_system: str
    writable: bool
    executable: bool
    free_bytes: int | None
    free_inodes: int | None
    quota_bytes: int | None = None
    quota_inodes: int | None = None

    @property
    def room(self) -> int | None:
        """Return the bytes that this user can still write, or None if no limit is known."""
        return _least(self.free_bytes, self.quota_bytes)

    @property
    def room_for_files(self) -> int | None:
        """Return how many more files this user can create, or None if no limit is known."""
        return _least(self.free_inodes, self.quota_inodes)


def probe_disk(path: Path, with_quota: bool, root: Path = Path("/")) -> Disk:
    """Describe the file system that holds a folder. The folder need not exist yet."""
    real = Path(os.path.realpath(path))
    existing = next(folder for folder in (real, *real.parents) if os.path.exists(folder))
    status = os.statvfs(existing)
    mount, kind, device = _mount_of(existing, root)
    quota_bytes, quota_inodes = _quota(mount, kind, device) if with_quota else (None, None)
    return Disk(
        path=path,
        mount=mount,
        file_system=kind,
        writable=existing.is_dir() and os.access(existing, os.W_OK | os.X_OK),
        executable=not status.f_flag & os.ST_NOEXEC,
        # Some file systems count no blocks or no inodes, and report zero of zero.
        free_bytes=status.f_bavail * status.f_frsize if status.f_blocks else None,
        free_inodes=status.f_favail if status.f_files else None,
        quota_bytes=quota_bytes,
        quota_inodes=quota_inodes,
    )


def _mount_of(path: Path, root: Path) -> tuple[Path, str, str]:
    best = Path("/"), "unknown", ""
    for line in read_or_empty(root / "proc/self/mounts").splitlines():
        fields = [re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), f) for f in line.split(" ")]
        if len(fields) > 2 and path.is_relative_to(fields[1]) and Path(fields[1]).is_relative_to(best[0]):
            best = Path(fields[1]), fields[2], fields[0]
    return best


def _quota(mount: Path, kind: str, device: str) -> tuple[int | None, int | None]:
    if kind == "lustre":
        command, name = ["lfs", "quota", "-q", "-u", str(os.getuid()), str(mount)], str(mount)
    else:
        command, name = ["quota", "--user", "--verbose", "--no-wrap", "--raw-grace"], device
    if not name or not shutil.which(command[0]):
        return None, None
    # The status is not zero when a limit is exceeded, so only the text counts.
    row = re.search(rf"^\s*{re.escape(name)}{_QUOTA_ROW}", ask(command, _QUOTA_SECONDS).text, re.MULTILINE)
    if not row:
        return None, None
    figures = [int(figure) for figure in row.groups()]
    kilobytes, files = (
        max((hard or soft) - used, 0) if hard or soft else None
        for used, soft, hard in (figures[:3], figures[3:])
    )
    return None if kilobytes is None else kilobytes << 10, files


def _least(*limits: int | None) -> int | None:
    return min((limit for limit in limits if limit is not None), default=None)
