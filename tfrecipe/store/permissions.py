"""Who may use a store is decided by the mode and group of its top folder, never by a user's umask."""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path

READABLE = 0o644
_GROUP_WRITE, _OTHERS_WRITE = stat.S_IWGRP, stat.S_IWGRP | stat.S_IWOTH
_MOMENT = 2.0


def user_id() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0


def make_folder(folder: Path, top: os.stat_result, common: bool) -> None:
    """All who can read `top` can read this. All who can write there can write in a `common` one."""
    # Without the sticky bit, since users clear up after one another's dead runs.
    wanted = top.st_mode & 0o2777 & ~(0 if common else _OTHERS_WRITE) | stat.S_IRWXU
    try:
        found = os.stat(folder)
    except FileNotFoundError:
        with suppress(FileExistsError):
            os.mkdir(folder)
        found = os.stat(folder)
    if found.st_uid == user_id():
        # Some file systems keep neither groups nor modes.
        with suppress(OSError):
            if found.st_gid != top.st_gid and top.st_mode & stat.S_IRGRP:
                os.chown(folder, -1, top.st_gid)
        with suppress(OSError):
            if wanted & ~found.st_mode:
                os.chmod(folder, stat.S_IMODE(found.st_mode) | wanted)
    elif wanted & ~found.st_mode & _GROUP_WRITE and abs(time.time() - found.st_ctime) < _MOMENT:
        # Another user has just made it, and is about to open it.
        deadline = time.monotonic() + _MOMENT
        while not os.stat(folder).st_mode & _GROUP_WRITE and time.monotonic() < deadline:
            time.sleep(0.01)
