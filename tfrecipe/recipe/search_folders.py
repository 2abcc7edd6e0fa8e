"""Interpret the entries of `environment.prepend`, where a relative folder is relative to the recipe."""

import os
from pathlib import Path

_FOLDER_LISTS = ("PATH", "DIRS")


def is_relative_folder(variable: str, entry: str, base: Path) -> bool:
    """Return whether an entry names a folder relative to `base`.

    Some lists hold other words, as LD_PRELOAD holds libraries' names.
    """
    if not entry or entry.startswith(("/", "~", "$")):
        return False
    is_dotted = entry.split("/")[0] in (".", "..")
    return is_dotted or variable.endswith(_FOLDER_LISTS) or os.path.isdir(base / entry)


def rebased(variable: str, value: str, old: Path, new: Path) -> str:
    """Rewrite a value that is relative to the folder `old`, so that it means the same from `new`."""

    def rebase(entry: str) -> str:
        route = os.path.relpath(old / entry, new)
        return route if route.split("/")[0] in (".", "..") else f"./{route}"

    return ":".join(rebase(e) if is_relative_folder(variable, e, old) else e for e in value.split(":"))
