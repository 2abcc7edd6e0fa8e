"""Name the nodes that locking adds to a recipe's components.

NAME@requires     the packages that the wheel built by NAME requires
NAME@tools        the packages that building NAME's wheel requires
PROJECT@VERSION   an sdist, which is built into a wheel

NAME@numpy@tools is the numpy that an sdist is compiled against, if its other tools are of an earlier date.

These names are in locks and in store keys, so they cannot change.
"""

from tfrecipe.schema.types import NodeName

_REQUIREMENTS, _BUILD_TOOLS = "@requires", "@tools"


def requirements_node(name: str) -> NodeName:
    """Return the name of the node that holds the run-time requirements of a built wheel."""
    return NodeName(name + _REQUIREMENTS)


def build_tools_node(name: str) -> NodeName:
    """Return the name of the node that holds the build requirements of a wheel."""
    return NodeName(name + _BUILD_TOOLS)


def sdist_node(project: str, version: str) -> NodeName:
    """Return the name of the node that builds an sdist."""
    return NodeName(f"{project}@{version}")


def is_generated(name: str) -> bool:
    """Tell whether locking added this node. A recipe's own names cannot hold an @."""
    return "@" in name


def is_build_tools(name: str) -> bool:
    """Tell whether this node holds the build requirements of a wheel."""
    return name.endswith(_BUILD_TOOLS)


def generated_for(name: str) -> str:
    """Return the component or project for which a node was added, or the name of any other node."""
    return name.partition("@")[0]


def requirer(name: str) -> NodeName:
    """Return the node whose run-time requirements this node holds, or the name of any other node."""
    return NodeName(name.removesuffix(_REQUIREMENTS))
