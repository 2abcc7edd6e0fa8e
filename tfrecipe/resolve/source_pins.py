"""Pins one component: its source, its patches and its build."""

import attrs

from tfrecipe import versions
from tfrecipe.lockfile.builds import WheelBuild
from tfrecipe.lockfile.model import Node
from tfrecipe.lockfile.pins import CondaPin, Pin
from tfrecipe.recipe.model import Component
from tfrecipe.resolve.bazel import pin_bazel_build
from tfrecipe.resolve.conda_constraints import role_version
from tfrecipe.resolve.pypi.nodes import add_needs
from tfrecipe.resolve.pypi.project import read_project
from tfrecipe.resolve.state import LockState
from tfrecipe.sources.kinds import PINNERS
from tfrecipe.sources.patches import pin_patch
from tfrecipe.sources.url import pin_update


def pin_node(
    name: str,
    component: Component,
    conda: CondaPin | None,
    name_by_role: dict[str, str],
    state: LockState,
    direct: bool = False,
) -> Node:
    """Make a component's lock node, reusing the previous lock's pins where they still fit.

    `conda` is the component's solved conda pin, if any. PyPI packages are added later. `direct` marks a
    component that a requirement's path or URL gave.
    """
    kept, build = state.kept(name), component.build or (WheelBuild() if component.editable else None)
    direct = direct or bool(component.editable)
    source: Pin | None = conda
    for key in component.source_keys:
        if key in PINNERS:
            source = PINNERS[key](component, kept.source if kept else None, state.pinning)
    version = role_version(component, conda) if conda else None
    node = Node(
        role=component.role,
        version=version or (versions.named_version(component.version) if component.version else None),
        for_cuda=component.for_cuda,
        group=component.group,
        source=source,
        patches=tuple(
            pin_patch(patch, kept.patches if kept else (), state.pinning) for patch in component.patches
        ),
    )
    tools = []
    if build:
        same_kind = kept and kept.build and kept.build.kind == build.kind
        build = attrs.evolve(build, variables=dict(sorted(build.variables.items())))
        node = attrs.evolve(node, build=build, builder=kept.builder if kept and same_kind else build.revision)
        tools = [
            name_by_role[role] for role in (*build.needs_roles, *build.uses_roles) if role in name_by_role
        ]
    updates = tuple(
        pin_update(file, kept.updates if kept else (), state.pinning) for file in component.updates
    )
    node = pin_bazel_build(name, component, attrs.evolve(node, updates=updates), state)
    project = (
        read_project(name, component, node, state, direct)
        if direct or isinstance(build, WheelBuild)
        else None
    )
    provides = project.provides if project and component.provides is None else component.provides
    requires = project.requires if project and component.requires is None else component.requires
    node = attrs.evolve(
        node, project=project, provides=tuple(sorted(provides or ())), requires=tuple(sorted(requires or ()))
    )
    return add_needs(node, {*component.needs, *tools} - {name}, component.run_needs)
