"""Check whether builds can be isolated here, and say what an administrator must change if not."""

import shutil
import sys
from pathlib import Path

import attrs

from tfrecipe.diagnose.host.commands import ask
from tfrecipe.machine import read_or_empty
from tfrecipe.sandbox.bubblewrap import why_unusable

# This script takes bubblewrap's first steps, and stands in for a bubblewrap that is not fetched yet.
_TRIAL = """
import ctypes, os, sys
libc, uid = ctypes.CDLL(None, use_errno=True), os.getuid()
try:
    if libc.unshare(0x10000000 | 0x40000000 | 0x20000):  # new user, network and mount namespaces
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with open("/proc/self/uid_map", "w") as file:
        file.write(f"0 {uid} 1")
    if libc.mount(b"none", b"/", None, 0x80000 | 0x4000, None):  # keep mounts inside
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
except OSError as error:
    sys.exit(f"cannot create a user namespace: {error.strerror}")
"""
# A kernel setting, the value that forbids user namespaces, and one that allows them.
_SWITCHES = (
    ("user.max_user_namespaces", "0", "15000"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
)


@attrs.frozen(kw_only=True)
class Sandbox:
    """Says whether the sandbox works here and, if not, why and how to fix it."""

    works: bool
    obstacle: str | None
    fix: str | None
    apptainer: str | None


def probe_sandbox(root: Path = Path("/")) -> Sandbox:
    """Test whether bubblewrap can run here, and look for Apptainer."""
    bwrap = shutil.which("bwrap")
    # A bubblewrap of the host's may be setuid, or have an AppArmor profile, and so work where others do not.
    obstacle = None if bwrap and not why_unusable(Path(bwrap).absolute()) else _trial()
    return Sandbox(
        works=not obstacle,
        obstacle=obstacle,
        fix=_fix(root) if obstacle else None,
        apptainer=shutil.which("apptainer") or shutil.which("singularity"),
    )


def _trial() -> str | None:
    answer = ask([sys.executable, "-I", "-S", "-c", _TRIAL], 30)
    return None if answer.status == 0 else answer.text or "cannot create a user namespace"


def _fix(root: Path) -> str:
    for name, forbids, allows in _SWITCHES:
        if read_or_empty(root / "proc/sys" / name.replace(".", "/")).strip() == forbids:
            return f"An administrator can run `sysctl {name}={allows}`, and keep it so in /etc/sysctl.d."
    return (
        "No kernel setting forbids it, so a container's policy probably does. For Docker, start it with "
        "--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt "
        "systempaths=unconfined."
    )
