"""Describes each role: a well-known part of a stack, such as cuda, bazel or python."""

from collections.abc import Mapping
from functools import cache

import attrs

from tfrecipe.catalog import read_data
from tfrecipe.schema.converter import converter

# The toolkit, and the libraries that are built for it.
NVIDIA_ROLES = ("cuda", "cudnn", "nccl")


@attrs.frozen(kw_only=True)
class Probe:
    """Says how to find a component on the host: by running a program, or by reading a header's macros."""

    programs: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ("--version",)
    pattern: str = r"(?P<version>\d+(\.\d+)+)"
    headers: tuple[str, ...] = ()
    macros: tuple[str, ...] = ()
    prefixes: tuple[str, ...] = ()
    # Globs below the prefix for what a build reads of it. `own_folders` do not count in / or /usr.
    files: tuple[str, ...] = ()
    own_folders: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Role:
    """Holds a role's conda packages, its environment variables and its host probe."""

    conda: tuple[str, ...] = ()
    conda_versions: tuple[str, ...] = ()
    conda_limits: dict[str, str] = attrs.Factory(dict)
    variables: dict[str, str] = attrs.Factory(dict)
    build_variables: dict[str, str] = attrs.Factory(dict)
    probe: Probe | None = None

    def version_among(self, packages: Mapping[str, str]) -> str | None:
        """Return the role's version, given the versions of some conda packages by name."""
        return next((packages[name] for name in self.conda_versions if name in packages), None)


@cache
def roles() -> Mapping[str, Role]:
    """Load every role, by name."""
    return converter.structure(read_data("roles"), dict[str, Role])
