"""What the resolver and the rules add to a conda solve."""

from collections.abc import Iterator, Mapping

import attrs

from tfrecipe import versions
from tfrecipe.catalog.from_lock import conda_subjects, role_subjects
from tfrecipe.catalog.providers import CondaProvider
from tfrecipe.catalog.roles import Role, roles
from tfrecipe.catalog.rules import Finding
from tfrecipe.lockfile.model import MAIN_GROUP, Node
from tfrecipe.lockfile.pins import CondaPin
from tfrecipe.recipe.model import Component
from tfrecipe.resolve.constraints import RuleChecker
from tfrecipe.resolve.roles.solver import Chosen

# Of the components that a refusal names, the later here are the first to be moved.
_WEIGHT = ("tensorflow", "cuda", "python", "bazel", "gcc", "nccl", "cudnn")
_TOOLKIT_PACKAGES = ("cuda-version", "cudatoolkit")


def role_version(component: Component, pin: CondaPin) -> str | None:
    return roles().get(component.role or "", Role()).version_among(pin.versions())


def _packages(role: str) -> tuple[str, ...]:
    return roles().get(role, Role()).conda_versions


@attrs.frozen
class CondaConstraints:
    """For one group. The resolver's picks are tried first, but only the channel knows what exists."""

    members: Mapping[str, Component]
    chosen: Chosen
    referee: RuleChecker

    def picks(self) -> Iterator[str]:
        for role, version in self._picked().items():
            yield from (f"{package} {version}.*" for package in _packages(role))
        held = {component.role: component for component in self.members.values()}
        toolkit = self.chosen["cuda"].said.get("nvcc") if "cuda" in self.chosen else None
        for library in ("cudnn", "nccl"):
            if library in held and (cuda := versions.named_version(toolkit or held[library].for_cuda or "*")):
                minor = ".".join(cuda.split(".")[:2])
                yield from (f"{package} {minor}.*" for package in _TOOLKIT_PACKAGES)

    def _picked(self) -> dict[str, str]:
        held = {component.role for component in self.members.values()}
        return {
            role: version
            for role, option in self.chosen.items()
            if role in held and isinstance(option.supply, CondaProvider) and self._is_deliberate(role)
            if (version := versions.named_version(option.version or "*"))
        }

    def _is_deliberate(self, role: str) -> bool:
        """Where only one role has a say, a channel that is newer than the catalog gives its newest."""
        return self.chosen[role].kept or len(self.chosen) > 1 or bool(self.referee.stack.cards)

    def has_moved(self, old: Mapping[str, CondaPin]) -> bool:
        """Whether the resolver let go of a pin, or a rule refuses one."""
        for name, component in self.members.items():
            option = self.chosen.get(component.role or "")
            if option and option.supply and not option.kept and role_version(component, old[name]):
                return True
        return bool(self._refusals(old))

    def corrections(self, pins: Mapping[str, CondaPin]) -> Iterator[list[str]]:
        """Constraints, any one set of which ends the first refusal. Nothing, if there is none."""
        solved = {file.name for pin in pins.values() for file in pin.files}
        for finding in self._refusals(pins)[:1]:
            order = sorted(
                finding.components, key=lambda n: _WEIGHT.index(n) if n in _WEIGHT else len(_WEIGHT)
            )
            for name in reversed(order):
                packages = [package for package in _packages(name) or [name] if package in solved]
                # The channel itself keeps a library and its toolkit together.
                known = {key: text for key, text in self._said(pins).items() if not key.endswith("_for_cuda")}
                if packages and (allowed := self.referee.allowed(name, known)):
                    yield [f"{package} {allowed}" for package in packages]

    def _said(self, pins: Mapping[str, CondaPin]) -> dict[str, str]:
        said: dict[str, str] = {}
        nodes = [
            Node(
                role=c.role,
                version=role_version(c, pins[name]),
                for_cuda=c.for_cuda,
                group=c.group,
                source=pins[name],
            )
            for name, c in sorted(self.members.items())
        ]
        for node in nodes:
            said |= conda_subjects(node) if node.group == MAIN_GROUP else {}
        for node in nodes:
            told = role_subjects(node)
            # The resolver has muted a role whose libraries come from NVIDIA's wheels.
            option = self.chosen.get(node.role or "")
            muted = option and option.version and node.role not in option.said
            said.pop(node.role or "", None)
            said |= {key: text for key, text in told.items() if not muted or key == "nvcc"}
        return said

    def _refusals(self, pins: Mapping[str, CondaPin]) -> list[Finding]:
        said = self._said(pins)
        return list(self.referee.refusals(self.referee.stack.with_versions(said), said))
