"""Work out what components add to PATH, to the library path and to their roles' variables."""

import os
from collections.abc import Iterable
from pathlib import Path

import attrs

from tfrecipe.catalog.roles import roles
from tfrecipe.lockfile.model import Node
from tfrecipe.lockfile.pins import CondaPin, HostPin, PypiPin

SYSTEM_PREFIXES = (Path("/"), Path("/usr"))


@attrs.frozen
class Root:
    """A root is a component whose files are at `path`, and which programs will find at `seen_at`."""

    node: Node
    path: Path
    seen_at: str

    def folders(self, *names: str) -> list[str]:
        """Return the named subfolders that exist, at the paths where programs will find them."""
        # The system's own folders are searched anyway, and would hide every component after them.
        if self.path.resolve() in SYSTEM_PREFIXES:
            return []
        return [f"{self.seen_at}/{name}" for name in names if os.path.isdir(self.path / name)]


def program_folders(roots: Iterable[Root]) -> list[str]:
    """Return the components' folders for PATH, in search order."""
    return _unique(folder for root in _in_search_order(roots) for folder in root.folders("bin"))


def library_folders(roots: Iterable[Root]) -> list[str]:
    """Return the components' folders for the library path, in search order.

    conda's `lib` is left out: its programs find it anyway, and its libtinfo or libssl would break the host's
    programs.
    """
    return _unique(
        folder
        for root in _in_search_order(roots)
        for folder in (
            root.folders("lib64")
            if isinstance(root.node.source, CondaPin | PypiPin) or root.node.role == "python"
            else root.folders("lib64", "lib", "extras/CUPTI/lib64")
        )
    )


def role_variables(roots: Iterable[Root], building: bool = False) -> dict[str, str]:
    """Return the variables that the components' roles set. `building` adds those meant only for builds."""
    variables: dict[str, str] = {}
    for root in roots:
        if role := roles().get(root.node.role or ""):
            templates = role.variables | (role.build_variables if building else {})
            variables |= {name: value.replace("{root}", root.seen_at) for name, value in templates.items()}
        if root.node.role == "jdk":
            variables["JAVA_HOME"] = java_home(root)
    return variables


def java_home(root: Root) -> str:
    """Return JAVA_HOME for a JDK.

    conda-forge has JDK 8 at the top of its prefix, and later JDKs in lib/jvm.
    """
    return f"{root.seen_at}/lib/jvm" if (root.path / "lib/jvm/bin/java").exists() else root.seen_at


def _in_search_order(roots: Iterable[Root]) -> list[Root]:
    """Sort components so that a role's own programs precede copies elsewhere, and the host's come last."""

    def rank(root: Root) -> tuple[bool, bool, bool]:
        return root.node.role != "python", isinstance(root.node.source, HostPin), not root.node.role

    return sorted(roots, key=rank)


def _unique(folders: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(folders))
