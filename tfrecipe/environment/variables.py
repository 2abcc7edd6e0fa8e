"""Changes a process's variables on entering and leaving an environment. Quick to load, for `run`."""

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
    """The keywords are the fields of an Activation."""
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
    undo = {name: [before.get(name), _mark(result.get(name))] for name in changes(before, result)}
    return result | {_UNDO: json.dumps(undo, separators=(",", ":"))}


def uses_stub(stub: Sequence[str], variables: Mapping[str, str]) -> bool:
    return bool(stub) and stub[-1] in variables.get(LIBRARIES, "").split(":")


def data_flag(home: str) -> str:
    """XLA splits its flags at spaces, and reads a value in single quotes as it stands."""
    return f"{DATA_FLAG}='{home}'" if re.search(r"\s", home) else f"{DATA_FLAG}={home}"


def own_variables() -> dict[str, str]:
    """In the C locale Python sets LC_CTYPE for itself, which is no business of the user's command."""
    variables = dict(os.environ)
    if variables.get("LC_CTYPE") == "C.UTF-8":
        with suppress(OSError):
            started = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
            del variables["LC_CTYPE"]
            variables.update(line.partition("=")[::2] for line in started if line.startswith("LC_CTYPE="))
    return variables


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str | None]:
    """None stands for a variable that goes."""
    return {name: new.get(name) for name in sorted({*old, *new}) if old.get(name) != new.get(name)}


def deactivated(variables: Mapping[str, str]) -> dict[str, str]:
    """Of a variable that the user has changed since, only the environment's folders are taken out."""
    result = dict(variables)
    environment = result.get("TFRECIPE_ENV")
    try:
        undo = {name: (old, mark) for name, (old, mark) in json.loads(result.pop(_UNDO, "{}")).items()}
    except (ValueError, TypeError, AttributeError):
        return result
    for name, (old, mark) in undo.items():
        now = result.pop(name, None)
        if _mark(now) == mark:
            now = old
        elif now and environment:
            separator = " " if name == XLA_FLAGS else ":"
            now = separator.join(part for part in now.split(separator) if environment not in part)
        if now is not None:
            result[name] = now
    return result


def _mark(value: str | None) -> str:
    return hash_value(value)[:8]


def _joined(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))
