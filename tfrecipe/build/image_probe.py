"""Look for a `host = true` component inside the recipe's system image."""

import json
import re
import shlex
from pathlib import Path

from tfrecipe import versions
from tfrecipe.build.workspace import FOUND, Workspace
from tfrecipe.catalog.roles import Probe, roles
from tfrecipe.errors import MachineError
from tfrecipe.files import remove_tree
from tfrecipe.lockfile.pins import HostPin
from tfrecipe.sandbox.command import BASH, run_command

_HINT = "Correct `version` or `prefix`, or give the component a source in place of `host`."


def probe_image(workspace: Workspace, destination: Path) -> None:
    """Find the component in the image, and write its prefix and version into `destination`."""
    step = workspace.step
    pin = step.node.source
    assert isinstance(pin, HostPin)
    probe = (step.node.role and roles()[step.node.role].probe) or Probe(programs=(step.name,))
    prefixes = [pin.prefix] if pin.prefix else probe.prefixes
    path = ":".join(f"{prefix}/bin" for prefix in prefixes)
    search = path if pin.prefix else ":".join(filter(None, [workspace.system_variables()["PATH"], path]))
    # Each attempt prints the prefix, and then the text that holds the version.
    tries = [
        f"program=$(PATH={shlex.quote(search)} command -v {shlex.quote(program)}) && "
        f'{{ echo "${{program%/*/*}}"; "$program" {shlex.join(probe.arguments)} || true; exit; }}'
        for program in probe.programs
        if "{" not in program
    ]
    for prefix in prefixes:
        for header in (shlex.quote(f"{prefix}/include/{name}") for name in probe.headers):
            tries.append(f"[ -f {header} ] && {{ echo {shlex.quote(prefix)}; cat {header}; exit; }}")
    if pin.prefix and not step.node.role:
        tries.append(f"[ -d {shlex.quote(pin.prefix)} ] && {{ echo {shlex.quote(pin.prefix)}; exit; }}")
    lines: list[bytes] = []
    workspace.prepare(with_state=False)
    job = workspace.job(workspace.system_variables())
    status = run_command(
        job, [*BASH, "-c", "\n".join([*tries, "exit 1"])], lines.append, workspace.context.store.interrupted
    )
    remove_tree(workspace.folder)
    output = b"\n".join(lines).decode(errors="replace")
    if status:
        raise MachineError("host-missing", f"{step.name} is not in the system image. {output}".strip(), _HINT)
    prefix, _, text = output.partition("\n")
    parts = [re.search(rf"#\s*define\s+{macro}\s+(\d+)", text) for macro in probe.macros]
    match = re.search(probe.pattern, text) if not parts else None
    version = match["version"] if match else ".".join(part[1] for part in parts if part)
    (destination / FOUND).write_text(json.dumps({"prefix": pin.prefix or prefix or "/", "version": version}))


def check_image_component(name: str, pin: HostPin, folder: Path) -> None:
    """Raise `MachineError` if the version that `probe_image` recorded is not the wanted version."""
    version = json.loads((folder / FOUND).read_bytes())["version"]
    if pin.wanted and not versions.matches(version, pin.wanted):
        message = (
            f"{name} must be {pin.wanted}, but the system image has {version or 'one of unknown version'}"
        )
        raise MachineError("host-version", message, _HINT)
