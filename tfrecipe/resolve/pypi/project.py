"""Looks into the source of a `wheel` build, to learn what it provides and requires."""

import attrs
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tfrecipe.digest import hash_value
from tfrecipe.lockfile.model import Node, Project
from tfrecipe.resolve.pypi.pins import clean_specs
from tfrecipe.resolve.pypi.source_metadata import Declared, read_source_tree
from tfrecipe.resolve.state import LockState
from tfrecipe.schema.types import PARSERS, Provision
from tfrecipe.sources.kinds import scratch_copy


def read_project(name: str, node: Node, state: LockState) -> Project:
    """Return what a `wheel` build's source provides and requires.

    The previous lock's result is reused while the source, its updates and its patches are unchanged.
    """
    changes = [update.identity() for update in node.updates] + [patch.identity() for patch in node.patches]
    inputs = hash_value([node.source and node.source.identity(), changes])[:16]
    if (old := state.old(name)) and old.project and old.project.inputs == inputs:
        return old.project
    if node.pending:
        return Project(inputs=inputs)
    state.pinning.raise_if_check_only(f"the source of {name} has changed")
    with scratch_copy(name, attrs.evolve(node, needs=()), state.pinning.context) as tree:
        declared = read_source_tree(tree)
    return Project(
        inputs=inputs,
        provides=_provision(declared),
        requires=tuple(spec for spec in clean_specs(declared.requires or (), name) if "extra ==" not in spec),
        build_requires=clean_specs(declared.build_requires or (), name),
    )


def _provision(declared: Declared) -> tuple[Provision, ...]:
    try:
        name = PARSERS[Provision](canonicalize_name(str(declared.name or "")))
    except ValueError:
        return ()
    try:
        return (Provision(f"{name}=={Version(str(declared.version))}"),)
    except InvalidVersion:
        return (Provision(name),)
