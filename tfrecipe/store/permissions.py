"""Give the store's folders the mode and group of its top folder, whatever the user's umask."""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path

READABLE = 0o644
_GROUP_WRITE, _OTHERS_WRITE = stat.S_IWGRP, stat.S_IWGRP | stat.S_IWOTH
_CREATION_SECONDS = 2.0


def user_id() -> int:
    """Return the user's numeric id, or 0 on a platform that has none."""
    return os.getuid() if hasattr(os, "getuid") else 0


def make_folder(folder: Path, top: os.stat_result, common: bool) -> None:
    """Create a folder that is readable by everyone who can read `top`.

    A `common` folder is also writable by everyone who can write in `top`.
    """
    # Leave out the sticky bit, because users clean up after each other's dead runs.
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
    elif wanted & ~found.st_mode & _GROUP_WRITE and abs(time.time() - found.st_ctime) < _CREATION_SECONDS:
        # Another user has just created the folder, and is about to make it group-writable.
        deadline = time.monotonic() + _CREATION_SECONDS
        while not os.stat(folder).st_mode & _GROUP_WRITE and time.monotonic() < deadline:
            time.sleep(0.01)
