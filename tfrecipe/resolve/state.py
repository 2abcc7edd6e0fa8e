"""What all parts of one locking share."""

import attrs

from tfrecipe.digest import hash_value
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.lockfile.node_names import generated_for
from tfrecipe.schema.types import NodeName
from tfrecipe.sources.base import PinOptions


@attrs.frozen(kw_only=True)
class LockState:
    pinning: PinOptions
    previous: Lock | None
    # Components and packages whose pins are to move, or True for all.
    upgrade: frozenset[str] | bool = False
    solves: dict[str, str] = attrs.Factory(dict)

    def upgrades(self, name: str) -> bool:
        """Upgrading a component upgrades the nodes that were added for it."""
        if isinstance(self.upgrade, bool):
            return self.upgrade
        return not self.upgrade.isdisjoint((name, generated_for(name)))

    def old(self, name: str) -> Node | None:
        return self.previous.components.get(NodeName(name)) if self.previous else None

    def kept(self, name: str) -> Node | None:
        return None if self.upgrades(name) else self.old(name)

    def asked_before(self, solve: str, question: object) -> bool:
        """Record what a solver is asked, and say whether the last lock answered the same."""
        self.solves[solve] = hash_value(question)[:16]
        return self.previous is not None and self.previous.solves.get(solve) == self.solves[solve]
