"""Turns the chosen roles and the compatibility rules into constraints for a conda solve."""

import re
from collections.abc import Iterator, Mapping

import attrs

from tfrecipe import versions
from tfrecipe.catalog.from_lock import conda_subjects, role_subjects
from tfrecipe.catalog.providers import CondaProvider, load_providers
from tfrecipe.catalog.roles import Role, roles
from tfrecipe.catalog.rules import Finding
from tfrecipe.lockfile.model import MAIN_GROUP, Node
from tfrecipe.lockfile.pins import CondaPin
from tfrecipe.recipe.model import Component
from tfrecipe.resolve.constraints import RuleChecker
from tfrecipe.resolve.roles.solver import Chosen

# To end a refusal, the components that come later in this list are moved first.
_KEEP_ORDER = ("tensorflow", "cuda", "python", "bazel", "gcc", "nccl", "cudnn")
_TOOLKIT_PACKAGES = ("cuda-version", "cudatoolkit")


def role_version(component: Component, pin: CondaPin) -> str | None:
    """Return the version that a conda pin gives to a component's role, if any."""
    return roles().get(component.role or "", Role()).version_among(pin.versions())


def _packages(role: str) -> tuple[str, ...]:
    return roles().get(role, Role()).conda_versions


@attrs.frozen
class CondaConstraints:
    """Supplies the extra constraints of one group's solve.

    The role solver's picks are tried first, but only the channel knows which versions exist.
    """

    members: Mapping[str, Component]
    chosen: Chosen
    checker: RuleChecker

    def picks(self) -> Iterator[str]:
        """Yield constraints that hold conda packages to the versions that the role solver picked."""
        for role, version in self._picked().items():
            yield from (f"{package} {version}.*" for package in _packages(role))
        held = {component.role: component for component in self.members.values()}
        toolkit = self.chosen["cuda"].versions.get("nvcc") if "cuda" in self.chosen else None
        for library in ("cudnn", "nccl"):
            if library in held and (cuda := versions.named_version(toolkit or held[library].for_cuda or "*")):
                minor = ".".join(cuda.split(".")[:2])
                yield from (f"{package} {minor}.*" for package in _TOOLKIT_PACKAGES)

    def driver_cuda(self) -> str | None:
        """Return the CUDA that the target's driver is taken to support, if the group asks for TensorFlow.

        conda-forge's GPU builds are offered only beside a driver. The rules then bound the toolkit.
        """
        names = {
            re.split(r"[^\w-]", spec.split("::")[-1])[0] for c in self.members.values() for spec in c.conda
        }
        if "tensorflow-gpu" not in names and not ("tensorflow" in names and self.checker.stack.cards):
            return None
        offered = (
            version for row in load_providers().conda if row.role == "cuda" for version in row.versions
        )
        return max(offered, key=versions.numbers)

    def _picked(self) -> dict[str, str]:
        held = {component.role for component in self.members.values()}
        return {
            role: version
            for role, candidate in self.chosen.items()
            if role in held and isinstance(candidate.provider, CondaProvider) and self._is_deliberate(role)
            if (version := versions.named_version(candidate.version or "*"))
        }

    def _is_deliberate(self, role: str) -> bool:
        """Return whether a role's pick must constrain the solve.

        A lone, unlocked role with no target card stays free, so that a channel newer than the catalog gives
        its newest version.
        """
        return self.chosen[role].locked or len(self.chosen) > 1 or bool(self.checker.stack.cards)

    def has_moved(self, old: Mapping[str, CondaPin]) -> bool:
        """Return whether the role solver dropped a locked version, or a rule refuses the old pins."""
        for name, component in self.members.items():
            candidate = self.chosen.get(component.role or "")
            if (
                candidate
                and candidate.provider
                and not candidate.locked
                and role_version(component, old[name])
            ):
                return True
        return bool(self._refusals(old))

    def corrections(self, pins: Mapping[str, CondaPin]) -> Iterator[list[str]]:
        """Yield alternative sets of constraints that each end the first refusal, if there is a refusal."""
        solved = {file.name for pin in pins.values() for file in pin.files}
        for finding in self._refusals(pins)[:1]:
            order = sorted(
                finding.components,
                key=lambda n: _KEEP_ORDER.index(n) if n in _KEEP_ORDER else len(_KEEP_ORDER),
            )
            for name in reversed(order):
                packages = [package for package in _packages(name) or [name] if package in solved]
                # The channel itself keeps a library and its toolkit together.
                known = {
                    key: text
                    for key, text in self._subject_versions(pins).items()
                    if not key.endswith("_for_cuda")
                }
                if packages and (allowed := self.checker.allowed(name, known)):
                    yield [f"{package} {allowed}" for package in packages]

    def _subject_versions(self, pins: Mapping[str, CondaPin]) -> dict[str, str]:
        subjects: dict[str, str] = {}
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
            subjects |= conda_subjects(node) if node.group == MAIN_GROUP else {}
        for node in nodes:
            told = role_subjects(node)
            # The rules ignore a role whose libraries come from NVIDIA's wheels, apart from its nvcc.
            candidate = self.chosen.get(node.role or "")
            muted = candidate and candidate.version and node.role not in candidate.versions
            subjects.pop(node.role or "", None)
            subjects |= {key: text for key, text in told.items() if not muted or key == "nvcc"}
        return subjects

    def _refusals(self, pins: Mapping[str, CondaPin]) -> list[Finding]:
        subjects = self._subject_versions(pins)
        return list(self.checker.refusals(self.checker.stack.with_versions(subjects), subjects))
