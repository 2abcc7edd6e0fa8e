"""Detects the platform, and the cores, memory and GPU that this process may use."""

import math
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

from tfrecipe.errors import MachineError

_ROOT = Path("/")


def require_linux() -> None:
    """Raise `MachineError` unless this machine runs Linux on x86-64."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        found = f"{platform.system()} {platform.machine()}"
        raise MachineError(
            "platform", f"building and running need Linux x86-64 (WSL2 works); this is {found}"
        )


def base_system() -> dict[str, str]:
    """Return the host's distribution and glibc version, which a build without an image depends on."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        release = {}
    return {
        "distribution": f"{release.get('ID', 'linux')} {release.get('VERSION_ID', '')}".strip(),
        "glibc": platform.libc_ver()[1],
    }


def has_gpu() -> bool:
    """Return whether this process can use an NVIDIA card, natively or through WSL2."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):
        return False
    wsl = os.path.exists("/dev/dxg") and os.path.exists("/usr/lib/wsl/lib/libcuda.so.1")
    return wsl or any(os.access(device, os.R_OK) for device in Path("/dev").glob("nvidia[0-9]*"))


def usable_cores(root: Path = _ROOT) -> int:
    """Count the cores that this process may use, given its CPU affinity and cgroup quotas."""
    limits = [len(os.sched_getaffinity(0))]
    for group in _control_groups(root, "cpu"):
        quota = _numbers(group / "cpu.max") or [
            *_numbers(group / "cpu.cfs_quota_us"),
            *_numbers(group / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2:
            limits.append(math.ceil(quota[0] / quota[1]))
    return max(1, min(limits))


def usable_memory(root: Path = _ROOT) -> int:
    """Return the bytes of memory that this process may use, given its cgroup limits."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _control_groups(root, "memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def swap_size(root: Path = _ROOT) -> int:
    """Return the machine's total swap space in bytes, or 0 if that is unknown."""
    found = re.search(r"^SwapTotal:\s*(\d+) kB", read_or_empty(root / "proc/meminfo"), re.MULTILINE)
    return int(found[1]) << 10 if found else 0


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """Yield this process's cgroups, of version 1 or 2, and their parents: any of them may hold the limit."""
    for line in read_or_empty(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / part for part in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    """Read the numbers in a cgroup file. "max" and -1 mean no limit, and are left out."""
    return [int(word) for word in read_or_empty(file).split() if word.isdigit()]


def read_or_empty(file: Path) -> str:
    """Return a file's text, or "" if the file cannot be read."""
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""
