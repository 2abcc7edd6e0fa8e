"""Explain why a step must run, by comparing its inputs with those of its last result."""

from collections.abc import Iterator, Mapping
from typing import Any

from tfrecipe.build.plan import Step
from tfrecipe.digest import hash_value
from tfrecipe.lockfile.keys import Inputs


def reasons_for(step: Step, last: Inputs | None) -> list[str]:
    """Return a phrase for each input that differs from `last`, or say that the result is new or gone."""
    if last is None:
        return ["not made before"]
    return list(_changes(step, last)) or ["its result is no longer in the store"]


def _changes(step: Step, last: Inputs) -> Iterator[str]:
    now = step.inputs
    if now.get("source") != last.get("source"):
        yield (
            "its packages changed"
            if {"conda", "pypi"} & now.get("source", {}).keys()
            else "its source changed"
        )
    yield from _patch_changes(step, last.get("patches", []))
    for part, label in (
        ("build", "build.{}"),
        ("target", "target.{}"),
        ("host", "the host's {}"),
        ("needs", "its need {}"),
    ):
        yield from _differences(label, last.get(part, {}), now.get(part, {}))
    yield from _differences("the hash of Bazel's @{}", last.get("externals", {}), now.get("externals", {}))
    for part in ("builder", "role", "updates"):
        if now.get(part) != last.get(part):
            yield f"its {part} changed"


def _patch_changes(step: Step, last: list[object]) -> Iterator[str]:
    now = step.inputs.get("patches", [])
    new = [patch.name for patch, identity in zip(step.node.patches, now, strict=True) if identity not in last]
    yield from (f"patch {name} {'changed' if len(now) <= len(last) else 'is new or changed'}" for name in new)
    if len(now) < len(last):
        yield "a patch was removed"
    elif now != last and not new:
        yield "its patches changed order"


def _differences(label: str, last: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    for name in sorted(last.keys() | now.keys()):
        # Through JSON, tuples have become lists.
        if hash_value(last.get(name)) != hash_value(now.get(name)):
            how = "is new" if name not in last else "changed" if name in now else "is gone"
            yield f"{label.format(name)} {how}"
