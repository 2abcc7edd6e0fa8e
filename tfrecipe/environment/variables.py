"""Change a process's variables on entering and leaving an environment.

`run` loads this module, so it must import quickly.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tfrecipe.digest import hash_value
from tfrecipe.environment.host_driver import is_foreign, with_driver

LIBRARIES, XLA_FLAGS = "LD_LIBRARY_PATH", "XLA_FLAGS"
DATA_FLAG = "--xla_gpu_cuda_data_dir"
# For each variable that was changed, its value before and a hash of its value after.
_UNDO = "TFRECIPE_UNDO"


def applied(
    inherited: Mapping[str, str],
    *,
    unset: Sequence[str],
    variables: Mapping[str, str],
    prepend: Mapping[str, Sequence[str]],
    libdevice: str,
    stub: Sequence[str],
    cuda: bool,
) -> dict[str, str]:
    """Return `inherited` with an environment activated. The keywords are the fields of `Activation`."""
    before = deactivated(inherited)
    result = {"PATH": os.defpath} | {name: value for name, value in before.items() if name not in unset}
    for name in {"PATH", LIBRARIES} & result.keys() if cuda else ():
        result[name] = ":".join(part for part in result[name].split(":") if not is_foreign(name, part))
    result |= variables
    for name, first in prepend.items():
        result[name] = _joined(":", *first, result.get(name))
    if libdevice:
        result[XLA_FLAGS] = _joined(" ", result.get(XLA_FLAGS), data_flag(libdevice))
    if cuda or stub:
        result[LIBRARIES] = _joined(":", *with_driver(result.get(LIBRARIES, "").split(":"), stub))
    undo = {name: [before.get(name), _fingerprint(result.get(name))] for name in changes(before, result)}
    return result | {_UNDO: json.dumps(undo, separators=(",", ":"))}


def uses_stub(stub: Sequence[str], variables: Mapping[str, str]) -> bool:
    """Return whether the libcuda stub is on the library path in `variables`."""
    return bool(stub) and stub[-1] in variables.get(LIBRARIES, "").split(":")


def data_flag(home: str) -> str:
    """Return the flag that gives XLA its CUDA folder.

    XLA splits its flags at spaces, and reads a value in single quotes as it stands.
    """
    return f"{DATA_FLAG}='{home}'" if re.search(r"\s", home) else f"{DATA_FLAG}={home}"


def own_variables() -> dict[str, str]:
    """Return this process's variables, without the LC_CTYPE that Python sets for itself in the C locale."""
    variables = dict(os.environ)
    if variables.get("LC_CTYPE") == "C.UTF-8":
        with suppress(OSError):
            started = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
            del variables["LC_CTYPE"]
            variables.update(line.partition("=")[::2] for line in started if line.startswith("LC_CTYPE="))
    return variables


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str | None]:
    """Return the new value of each variable that differs. None means that the variable is removed."""
    return {name: new.get(name) for name in sorted({*old, *new}) if old.get(name) != new.get(name)}


def deactivated(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables with any active environment undone.

    A variable that the user has changed since only loses the environment's folders.
    """
    result = dict(variables)
    environment = result.get("TFRECIPE_ENV")
    try:
        undo = {
            name: (old, fingerprint)
            for name, (old, fingerprint) in json.loads(result.pop(_UNDO, "{}")).items()
        }
    except (ValueError, TypeError, AttributeError):
        return result
    for name, (old, fingerprint) in undo.items():
        now = result.pop(name, None)
        if _fingerprint(now) == fingerprint:
            now = old
        elif now and environment:
            separator = " " if name == XLA_FLAGS else ":"
            now = separator.join(part for part in now.split(separator) if environment not in part)
        if now is not None:
            result[name] = now
    return result


def _fingerprint(value: str | None) -> str:
    return hash_value(value)[:8]


def _joined(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))
