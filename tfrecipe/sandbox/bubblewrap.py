"""Run a command with bubblewrap, on a read-only image or base system, with no network and no home."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfrecipe.sandbox.command import Mount

# Everyone builds as the same user, so that no result can tell who made it.
USER, UID, HOSTNAME = "builder", "1000", "localhost"
ETC_FILES = {
    "passwd": f"{USER}:x:{UID}:{UID}::/tmp/home:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
    "group": f"{USER}:x:{UID}:\nnogroup:x:65534:\n",
    "hosts": f"127.0.0.1 {HOSTNAME}\n::1 {HOSTNAME}\n",
}
_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
# What compilers, loaders and interpreters need of /etc. The rest is the site's configuration and secrets.
_ETC = (
    *("alternatives", "ld.so.*", "*-release", "debian_version", "java*", "python*", "perl"),
    *("protocols", "services", "mime.types", "crypto-policies"),
)


def launcher(
    bwrap: Path,
    mounts: Sequence[Mount],
    links: Mapping[str, str],
    folder: str,
    hidden: Sequence[Path] = (),
    image: Path | None = None,
) -> list[str]:
    """Return the arguments to put before a command.

    `hidden` folders are masked if they lie in the host's /usr.
    """
    arguments = [str(bwrap), "--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL"]
    arguments += ["--uid", UID, "--gid", UID, "--hostname", HOSTNAME, "--proc", "/proc", "--dev", "/dev"]
    for path, target in _image(image) if image else _base_system():
        arguments += (
            ["--symlink", os.readlink(path), target]
            if path.is_symlink()
            else ["--ro-bind", str(path), target]
        )
    masked = [
        str(path)
        for path in (Path("/usr/local"), *hidden)
        if path.is_relative_to("/usr") and len(path.parts) > 2 and path.is_dir() and not path.is_symlink()
    ]
    for folder_name in () if image else masked:
        arguments += ["--tmpfs", folder_name]
    for mount in mounts:
        arguments += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
    for link, target in links.items():
        arguments += ["--symlink", target, link]
    return [*arguments, "--remount-ro", "/", "--chdir", folder, "--"]


def _base_system() -> list[tuple[Path, str]]:
    etc = {path for pattern in _ETC for path in Path("/etc").glob(pattern)}
    paths = (*(Path("/", name) for name in _SYSTEM), *sorted(etc))
    return [(path, str(path)) for path in paths if os.path.lexists(path)]


def _image(root: Path) -> list[tuple[Path, str]]:
    """List an image's top-level paths to bind separately, so that the root can still take mount points."""
    own = ("proc", "dev", "sys", "tmp", "tfrecipe")
    return [(path, f"/{path.name}") for path in sorted(root.iterdir()) if path.name not in own]


def why_unusable(bwrap: Path) -> str | None:
    """Try this bubblewrap, and return why it cannot isolate a build here, or None if it can."""
    try:
        command = [*launcher(bwrap, [], {}, "/"), "/bin/sh", "-c", ":"]
        result = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env={}, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if result.returncode == 0:
        return None
    return result.stderr.decode(errors="replace").strip() or f"bwrap exited with {result.returncode}"
