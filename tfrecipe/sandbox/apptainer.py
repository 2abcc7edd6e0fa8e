"""Run a command in an image with Apptainer, for clusters that forbid user namespaces."""

import csv
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfrecipe.sandbox.command import Mount, SandboxCommand

_TOP = "/tfrecipe"
# The site's own APPTAINER_BIND and the like would open the sandbox.
_OWN_VARIABLES = ("PATH", "HOME", "USER", "TMPDIR", "APPTAINER_TMPDIR", "APPTAINER_CACHEDIR")


def job(
    apptainer: Path,
    root: Path,
    mounts: Sequence[Mount],
    links: Mapping[str, str],
    folder: str,
    variables: Mapping[str, str],
    skeleton: Path,
) -> SandboxCommand:
    """Return the command prefix that runs a program in the image `root`, with no network and no home.

    Mount points are created in the folder `skeleton`, since the image is read-only.
    """
    skeleton.mkdir(exist_ok=True)
    for path in (*(mount.target for mount in mounts), *links):
        if path.startswith(f"{_TOP}/"):
            place = skeleton / os.path.relpath(path, _TOP)
            place.parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(place):
                place.symlink_to(links[path]) if path in links else place.mkdir()
    arguments = [str(apptainer), "--quiet", "exec", "--containall", "--no-home", "--net", "--network", "none"]
    arguments += ["--no-mount", "home,cwd,tmp,hostfs,bind-paths", "--pwd", folder]
    for mount in (Mount(skeleton, _TOP), *mounts):
        arguments += ["--mount", _option(mount)]
    # Through env, because Apptainer evaluates the values that it is given as shell text.
    arguments += [str(root), "/usr/bin/env", "-i", *(f"{name}={value}" for name, value in variables.items())]
    own = {name: os.environ[name] for name in _OWN_VARIABLES if name in os.environ}
    return SandboxCommand(launcher=tuple(arguments), folder=skeleton, variables=own)


def _option(mount: Mount) -> str:
    text = io.StringIO()
    fields = ["type=bind", f"src={mount.source}", f"dst={mount.target}", *([] if mount.writable else ["ro"])]
    csv.writer(text, lineterminator="").writerow(fields)
    return text.getvalue()
