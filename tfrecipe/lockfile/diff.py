"""Describe the differences between two locks."""

from collections.abc import Iterator

import attrs

from tfrecipe.lockfile.keys import Inputs, key_of, node_inputs
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.lockfile.pins import HostPin
from tfrecipe.schema.types import NodeName
from tfrecipe.text import format_list


def changes(old: Lock, new: Lock) -> list[str]:
    """Return one line for each component or table that differs."""
    lines = []
    for name in sorted(old.components.keys() | new.components.keys()):
        before, after = old.components.get(name), new.components.get(name)
        if not after:
            lines.append(f"{name} was removed")
        elif not before:
            packages = [f"{package} {version}" for package, version in after.packages().items()]
            lines.append(f"{name} was added: {format_list(packages)}" if packages else f"{name} was added")
        elif before != after:
            lines.append(f"{name}: {format_list(_node_changes(before, after))}")
    parts = [part for part in _differing_fields(old, new) if part not in ("components", "solves", "python")]
    lines += [f"[{part}] changed" for part in parts]
    return lines or (["its requirements changed, but no pin moved"] if old != new else [])


def remade(old: Lock, new: Lock) -> dict[NodeName, list[str]]:
    """Map each component that a store with all of `old` would have to make for `new` to the reasons."""
    before, after = _inputs(old), _inputs(new)
    return {
        name: list(_input_changes(before[name], inputs)) if name in before else ["it is new"]
        for name, inputs in after.items()
        if inputs != before.get(name)
        if new.components[name].role != "driver" and not isinstance(new.components[name].source, HostPin)
    }


def _inputs(lock: Lock) -> dict[NodeName, Inputs]:
    """Compute each node's key inputs, using what the lock says of the host instead of probing the machine."""
    nodes, found = lock.components, dict[NodeName, Inputs]()
    image = next((str(n.source.identity()) for n in nodes.values() if n.role == "system" and n.source), "")
    for name in lock.graph.build_order:
        node = nodes[name]
        host = {"image": image} if node.build and image else {}
        if isinstance(node.source, HostPin):
            host = {"wanted": node.source.wanted or "", "prefix": node.source.prefix or ""}
        found[name] = node_inputs(
            lock, name, {need: key_of(found[need]) for need in lock.visible_needs(name)}, host
        )
    return found


def _input_changes(old: Inputs, new: Inputs) -> Iterator[str]:
    for part in sorted(old.keys() | new.keys()):
        was, now = old.get(part, {}), new.get(part, {})
        if part == "needs":
            moved = [need for need in sorted({*was, *now}) if was.get(need) != now.get(need)]
            yield from [f"{format_list(moved)} changed"] if moved else []
        elif was != now:
            yield f"its {'system image' if part == 'host' else part} changed"


def _node_changes(old: Node, new: Node) -> Iterator[str]:
    before, after = old.packages(), new.packages()
    moved = [name for name in sorted(before.keys() | after.keys()) if before.get(name) != after.get(name)]
    for name in moved:
        if name in before and name in after:
            yield f"{name} {before[name]} -> {after[name]}"
        else:
            yield f"+{name} {after[name]}" if name in after else f"-{name}"
    if old.version != new.version and not moved:
        yield f"{old.version or 'no version'} -> {new.version or 'no version'}"
    reported = ("version", "catalog", "variant", *(["source"] if moved or old.version != new.version else []))
    fields = _differing_fields(old, new)
    unreported = [field for field in fields if field not in reported]
    yield from (
        f"{field} changed" for field in (unreported if moved or "version" in fields else unreported or fields)
    )


def _differing_fields(old: Lock | Node, new: Lock | Node) -> list[str]:
    return [name for name in attrs.fields_dict(type(old)) if getattr(old, name) != getattr(new, name)]
