"""Read what the source of a Bazel build declares and supports, and cache the answer for each source."""

import json
from contextlib import suppress

import attrs

from tfrecipe.catalog.downloads import known_downloads, known_source
from tfrecipe.catalog.eras import Checkout, read_checkout
from tfrecipe.digest import hash_value
from tfrecipe.files import write_atomically
from tfrecipe.lockfile.model import Node
from tfrecipe.lockfile.pins import LocalFilePin
from tfrecipe.schema.converter import converter, unstructure
from tfrecipe.sources.base import Context
from tfrecipe.sources.bazel.declarations import Declaration, declarations_in, repositories_used_in
from tfrecipe.sources.kinds import inputs_of, scratch_copy

_REVISION = 3


@attrs.frozen
class WorkspaceScan:
    """Holds a source's declared downloads, the repositories that it uses, and TensorFlow's own facts."""

    declared: tuple[Declaration, ...]
    tensorflow: Checkout | None = None
    used: tuple[str, ...] = ()


def uses_bazel(node: Node) -> bool:
    """Tell whether the node's build kind runs Bazel."""
    return node.build is not None and "bazel" in node.build.needs_roles


def source_identity(node: Node) -> str:
    """Hash all that a scan depends on: the source, its updates and patches, and the scanner's revision."""
    own = [patch.identity() for patch in node.patches if not patch.external]
    return hash_value(
        [_REVISION, node.source and node.source.identity(), [u.identity() for u in node.updates], own]
    )


def is_source_fetched(node: Node, context: Context) -> bool:
    """Tell whether the source can be read without the network."""
    node = _without_externals(node)
    is_file = isinstance(node.source, LocalFilePin)
    return not node.pending and (
        is_file or all(file.is_fetched(context.store) for file in inputs_of(node, context))
    )


def declarations_of(name: str, node: Node, context: Context) -> tuple[Declaration, ...] | None:
    """Return the declarations from the source if it is fetched, else from the catalog, else None."""
    return (
        scan_workspace(name, node, context).declared if is_source_fetched(node, context) else catalogued(node)
    )


def catalogued(node: Node) -> tuple[Declaration, ...] | None:
    """Return what the node's source declares before any patch, if the catalog knows that source."""
    if not (source := known_source(node.source)):
        return None
    rows = known_downloads(source)
    return tuple(Declaration(row.name, row.urls, row.sha256, filename=row.filename) for row in rows)


def scan_workspace(name: str, node: Node, context: Context) -> WorkspaceScan:
    """Return the cached scan of a node's source, or else fetch the source and scan it."""
    kept = context.store.place("cache", "surveys") / source_identity(node)
    with suppress(OSError, ValueError, ExceptionGroup):
        return converter.structure(json.loads(kept.read_bytes()), WorkspaceScan)
    with scratch_copy(name, _without_externals(node), context) as tree:
        found = WorkspaceScan(
            tuple(declarations_in(tree)), read_checkout(tree), tuple(repositories_used_in(tree))
        )
    write_atomically(
        context.store.folder("cache", "surveys") / kept.name, json.dumps(unstructure(found)).encode()
    )
    return found


def _without_externals(node: Node) -> Node:
    """Leave out the replacements, which need not be fetched to read the source."""
    return attrs.evolve(node, externals={})
