"""What a component adds to PATH, the library path and its role's variables."""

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
    """A component whose files are at `path`, and which programs will find at `seen_at`."""

    node: Node
    path: Path
    seen_at: str

    def folders(self, *names: str) -> list[str]:
        # The system's own folders are searched anyway, and would hide every component after them.
        if self.path.resolve() in SYSTEM_PREFIXES:
            return []
        return [f"{self.seen_at}/{name}" for name in names if os.path.isdir(self.path / name)]


def program_folders(roots: Iterable[Root]) -> list[str]:
    return _unique(folder for root in _ordered(roots) for folder in root.folders("bin"))


def library_folders(roots: Iterable[Root]) -> list[str]:
    """conda's programs find their own `lib`, and its libtinfo or libssl would break the host's."""
    return _unique(
        folder
        for root in _ordered(roots)
        for folder in (
            root.folders("lib64")
            if isinstance(root.node.source, CondaPin | PypiPin) or root.node.role == "python"
            else root.folders("lib64", "lib", "extras/CUPTI/lib64")
        )
    )


def role_variables(roots: Iterable[Root], building: bool = False) -> dict[str, str]:
    variables: dict[str, str] = {}
    for root in roots:
        if role := roles().get(root.node.role or ""):
            templates = role.variables | (role.build_variables if building else {})
            variables |= {name: value.replace("{root}", root.seen_at) for name, value in templates.items()}
        if root.node.role == "jdk":
            variables["JAVA_HOME"] = java_home(root)
    return variables


def java_home(root: Root) -> str:
    """conda-forge's JDK 8 is its prefix; later ones lie in lib/jvm."""
    return f"{root.seen_at}/lib/jvm" if (root.path / "lib/jvm/bin/java").exists() else root.seen_at


def _ordered(roots: Iterable[Root]) -> list[Root]:
    """A role's own programs come before copies in other closures, and the host's come last."""

    def rank(root: Root) -> tuple[bool, bool, bool]:
        return root.node.role != "python", isinstance(root.node.source, HostPin), not root.node.role

    return sorted(roots, key=rank)


def _unique(folders: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(folders))
