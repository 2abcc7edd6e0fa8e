"""Dispatch to each source kind, and unpack a node's source together with its updates and patches."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tfrecipe.catalog.roles import NVIDIA_ROLES
from tfrecipe.files import reset_times
from tfrecipe.lockfile.model import Node
from tfrecipe.lockfile.pins import CondaPin, FilePin, GitPin, Pin, PypiPin
from tfrecipe.prefix.nvidia import apply_update, normalize_nvidia_tree
from tfrecipe.recipe.model import Component
from tfrecipe.sources import conda, editable, git, host, oci, path, pypi, url
from tfrecipe.sources.base import Context, Fetchable, PinOptions, Preparation, SourceKind, UnpackTarget
from tfrecipe.sources.links import warn_of_outward_links
from tfrecipe.sources.patches import apply_patches, patch_inputs
from tfrecipe.store.store import StagingDir

# By a recipe's key. conda and PyPI components are pinned in groups, by `resolve`.
PINNERS: dict[str, Callable[[Component, Pin | None, PinOptions], Pin]] = {
    "urls": url.pin_url,
    "git": git.pin_git,
    "path": path.pin_path,
    "host": host.pin_host,
    "image": oci.pin_image,
    "sdist": pypi.pin_sdist,
}
# By a lock's `kind`.
_KINDS: dict[str, SourceKind[Any]] = {
    "url": url.UrlSource(),
    "git": git.GitSource(),
    "file": path.LocalFileSource(),
    "folder": path.FolderSource(),
    "editable": editable.EditableSource(),
    "conda": conda.CondaSource(),
    "pypi": pypi.PypiSource(),
    "sdist": pypi.SdistSource(),
    "host": SourceKind(),
    "image": oci.ImageSource(),
}


@contextmanager
def scratch_copy(name: str, node: Node, context: Context) -> Iterator[Path]:
    """Yield a temporary copy of the node's source, fetched and patched, for reading."""
    for wanted in inputs_of(node, context):
        wanted.fetch(context)
    with context.store.scratch() as scratch:
        (tree := scratch / "tree").mkdir()
        unpack_source(UnpackTarget(StagingDir(tree), name, node, {}), context)
        yield tree


def inputs_of(node: Node, context: Context) -> list[Fetchable]:
    """List everything to fetch for a node's sources, updates and patches."""
    own = [wanted for pin in node.sources for wanted in _KINDS[pin.kind].inputs(pin, context)]
    updates = [file for update in node.updates for file in url.UrlSource().inputs(update, context)]
    return [*own, *updates, *patch_inputs(node.patches, context)]


def preparations_of(node: Node) -> Mapping[str, Preparation]:
    """Map an input's id to the part of unpacking the node that can start as soon as that input is there."""
    return _KINDS[node.source.kind].preparations(node.source) if node.source else {}


def unpack_source(placement: UnpackTarget, context: Context) -> None:
    """Unpack the node's source, then apply its updates and patches."""
    node, root = placement.node, placement.staging.path
    if node.source:
        _KINDS[node.source.kind].unpack(node.source, placement, context)
    if isinstance(node.source, FilePin) and not node.build:
        normalize_nvidia_tree(root, node.role)
    for update in node.updates:
        with context.store.scratch() as scratch:
            (tree := scratch / "tree").mkdir()
            url.lay_out_file(update, tree, context)
            apply_update(tree, root, node.role, update.filename)
    apply_patches([patch for patch in node.patches if not patch.external], root, context)
    # Packages bring their own times, which their bytecode and Bazel depend on.
    links = [] if isinstance(node.source, CondaPin | PypiPin) else reset_times(root)
    # A folder's links are checked when it is locked. NVIDIA's lead to where its installer would put things.
    if isinstance(node.source, FilePin | GitPin) and node.role not in NVIDIA_ROLES:
        warn_of_outward_links(f"the source of {placement.name}", root, links, context.reporter)
