"""Compute the keys that identify results in the store.

Golden tests fix these keys, because a change here costs users hours of rebuilding.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NewType

from tfrecipe.digest import hash_value
from tfrecipe.schema.converter import unstructure
from tfrecipe.schema.types import NodeName

# A process that only installs wheels needs keys, and starts twice as fast without the lock's model.
if TYPE_CHECKING:
    from tfrecipe.lockfile.model import Lock, Node

Key = NewType("Key", str)
Inputs = dict[str, Any]

# The build settings that say what to ask of Bazel.
_BAZEL_ARGUMENTS = ("flags", "cpu_flags", "cxx11_abi", "targets", "outputs")


def key_of(inputs: Inputs) -> Key:
    """Hash a result's inputs into its key."""
    return Key(hash_value(inputs)[:32])


def node_inputs(
    lock: "Lock", name: NodeName, needs: Mapping[NodeName, Key], host: Mapping[str, str] | None = None
) -> Inputs:
    """Collect everything that decides a node's result.

    `needs` holds the keys of the dependencies that the node sees, and `host` the facts that it takes from the
    machine.
    """
    node = lock.components[name]
    inputs: Inputs = {
        "name": name,
        "role": node.role,
        "source": node.source and node.source.identity(),
        "patches": [patch.identity() for patch in node.patches],
        "updates": [file.identity() for file in node.updates],
        "externals": {external: pin.identity() for external, pin in node.externals.items() if pin.identity()},
        "needs": dict(needs),
        "host": dict(host or {}),
    }
    if node.build:
        settings = unstructure(node.build)
        settings.pop("job_memory_mb", None)
        inputs["build"] = {"kind": node.build.kind, **settings}
        inputs["builder"] = node.builder
        inputs["target"] = target_used(lock, [lock.components[need] for need in needs])
    return {part: value for part, value in inputs.items() if value}


def target_used(lock: "Lock", needs: list["Node"]) -> dict[str, Any]:
    """Return the target settings that a build is given. GPUs count only for a build that needs CUDA."""
    used: dict[str, Any] = {"cpu": lock.target.cpu}
    if any(need.role == "cuda" for need in needs):
        used["compute_capabilities"] = list(lock.target.compute_capabilities)
    return {setting: value for setting, value in used.items() if value}


def remote_cache_key(inputs: Inputs) -> Key:
    """Return the key of a build less its source, which names its folder in Bazel's remote cache."""
    source = ("source", "updates", "patches", "externals")
    return key_of({part: value for part, value in inputs.items() if part not in source})


def state_key(inputs: Inputs) -> Key:
    """Return the key that names a build's folder and Bazel's state.

    It leaves out the source and Bazel's command line, since Bazel works out what a change to those
    outdates. It keeps the tools and the variables: Bazel would not notice another compiler at the same path.
    """
    if "build" not in inputs:
        return remote_cache_key(inputs)
    settings = {name: value for name, value in inputs["build"].items() if name not in _BAZEL_ARGUMENTS}
    return remote_cache_key(inputs | {"build": settings})
