"""Define a lock as an immutable value. Its paths are relative to the directory of its file."""

from collections.abc import Iterator
from functools import cached_property

import attrs
from packaging.utils import canonicalize_name

from tfrecipe.lockfile.builds import Build
from tfrecipe.lockfile.graph import DependencyGraph
from tfrecipe.lockfile.node_names import is_generated
from tfrecipe.lockfile.pins import (
    CondaPin,
    ExternalPin,
    FilePin,
    GitPin,
    ImagePin,
    PatchPin,
    Pin,
    PypiPin,
    UrlPin,
)
from tfrecipe.schema.types import (
    Capability,
    IsoDate,
    Name,
    NodeName,
    Provision,
    PypiSpec,
    RepositoryName,
    Scalar,
    VariableName,
)

FORMAT = 1
MAIN_GROUP = Name("main")
# Pinned to say what the result must work with, but never built or put into an environment.
ROLES_OUTSIDE_ENVIRONMENTS = ("system", "driver")


@attrs.frozen(kw_only=True)
class Project:
    """Holds a Python source tree's own metadata.

    `inputs` is the hash of the tree and patches that were read.
    """

    inputs: str
    provides: tuple[Provision, ...] = ()
    requires: tuple[PypiSpec, ...] = ()
    build_requires: tuple[PypiSpec, ...] = ()
    # The extras that `requires` includes, and those of its requirements that name a URL.
    extras: tuple[str, ...] = ()
    direct: tuple[str, ...] = ()
    # Whether its build gets the recipe's gcc unasked.
    compiled: bool = False


@attrs.frozen(kw_only=True)
class Node:
    """Holds one pinned component. The nodes that locking adds to the recipe's have an @ in their names."""

    role: str | None = None
    version: str | None = None
    for_cuda: str | None = None
    # An official wheel, though it does not come from PyPI.
    prebuilt: bool = False
    # For a source that the catalog gave: where its hash comes from, and what kind of file it is.
    catalog: str | None = None
    variant: str | None = None
    group: Name = MAIN_GROUP
    needs: tuple[NodeName, ...] = ()
    run_needs: tuple[NodeName, ...] = ()
    provides: tuple[Provision, ...] = ()
    requires: tuple[PypiSpec, ...] = ()
    # The packages that the catalog asked for, for a node that it added. Empty means format 1's defaults.
    specs: tuple[PypiSpec, ...] = ()
    builder: int | None = None
    # The date of an sdist whose build tools are chosen to suit it.
    uploaded: IsoDate | None = None
    # The build requirements that its backend named only when it was run.
    backend_requires: tuple[PypiSpec, ...] = ()
    source: Pin | None = None
    updates: tuple[UrlPin, ...] = ()
    patches: tuple[PatchPin, ...] = ()
    externals: dict[RepositoryName, ExternalPin] = attrs.Factory(dict)
    build: Build | None = None
    project: Project | None = None

    @property
    def pending(self) -> list[str]:
        """List the reason for each of the node's pins that is incomplete."""
        reasons = [patch.pending or f"{patch.name} has no hash" for patch in self.patches if not patch.sha256]
        reasons += [f.pending or f"{f.filename} has no hash" for f in self.updates if not f.sha256]
        unpinned = [
            source.pending or "its source has no hash"
            for source in self.sources
            if (isinstance(source, FilePin | ImagePin) and not source.sha256)
            or (isinstance(source, GitPin) and not (source.commit and source.tree))
        ]
        return [*unpinned, *reasons]

    @property
    def sources(self) -> list[Pin]:
        """List the node's own source, and the sources that replace Bazel's downloads."""
        return [pin for pin in (self.source, *(entry.source for entry in self.externals.values())) if pin]

    def packages(self) -> dict[str, str]:
        """Map each conda or PyPI package that the node pins to its version."""
        if isinstance(self.source, CondaPin):
            return self.source.versions()
        files = self.source.files if isinstance(self.source, PypiPin) else ()
        return {file.project: file.version for file in files}

    def distributions(self) -> Iterator[tuple[str, str | None]]:
        """Yield the Python projects that the node holds, with their versions where those are known."""
        if isinstance(self.source, PypiPin):
            yield from ((file.project, file.version) for file in self.source.files)
        elif isinstance(self.source, CondaPin):
            yield from (held for file in self.source.files for held in file.distributions())
        for provision in self.provides:
            name, _, version = provision.partition("==")
            yield canonicalize_name(name), version or None


@attrs.frozen(kw_only=True)
class Target:
    """Names the GPUs, the CPU and the oldest glibc that the results must run on."""

    gpus: tuple[str, ...] = ()
    compute_capabilities: tuple[Capability, ...] = ()
    cpu: Name | None = None
    glibc: str


@attrs.frozen(kw_only=True)
class Environment:
    """Lists the components that make up the environment, and the variables that it sets."""

    components: tuple[NodeName, ...] = ()
    variables: dict[VariableName, Scalar] = attrs.Factory(dict)
    prepend: dict[VariableName, tuple[str, ...]] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Test:
    """Describes a command that checks the assembled environment."""

    name: str
    run: str
    expect: Scalar | None = None
    gpu: bool = False
    timeout: int = 600


@attrs.frozen(kw_only=True)
class Python:
    """Names the component that holds the recipe's interpreter, and the interpreter's version."""

    component: NodeName
    version: str

    @property
    def minor(self) -> str:
        """Return the major and minor version, such as "3.11"."""
        return ".".join(self.version.split(".")[:2])


@attrs.frozen(kw_only=True)
class Lock:
    """Holds a whole lock file: the pinned components, and the target, environment and tests."""

    format: int
    target: Target
    python: Python | None = None
    environment: Environment = Environment()
    waive: dict[str, str] = attrs.Factory(dict)
    # A hash of the request of each solve. The solution is kept while that hash is unchanged.
    solves: dict[str, str] = attrs.Factory(dict)
    tests: tuple[Test, ...] = ()
    components: dict[NodeName, Node]

    @cached_property
    def graph(self) -> DependencyGraph[NodeName]:
        """Return the dependency graph of the components."""
        return DependencyGraph(self.components)

    def visible_needs(self, name: NodeName) -> list[NodeName]:
        """List the nodes whose results are used in making this node, and whose keys are part of its key."""
        node = self.components[name]
        if node.build:
            return self.graph.runtime_closure(node.needs)
        # Without a build nothing runs. Only a set of PyPI packages is made of other nodes: its sdists.
        return [need for need in node.needs if is_generated(need)]

    @property
    def pending(self) -> dict[str, list[str]]:
        """Map each node that has incomplete pins to the reasons."""
        return {name: reasons for name, node in self.components.items() if (reasons := node.pending)}
