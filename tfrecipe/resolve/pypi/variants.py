"""Keeps a second form of a library out of a solve, such as tensorflow-cpu beside tensorflow.

Such projects install the same files. If the recipe names one of them, it stands in for the others wherever a
dependency asks for those.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import attrs
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tfrecipe.catalog import read_data
from tfrecipe.lockfile.pins import PypiPin
from tfrecipe.reporter import Reporter
from tfrecipe.resolve.pypi.request import ProvidedPackage, PypiRequest
from tfrecipe.schema.types import Provision

_Pins = dict[str, PypiPin]


class _StandIn(NamedTuple):
    """Says that a component's `project` takes the place of `variant`."""

    component: str
    project: str
    version: str
    variant: str


def pin_one_variant(problem: PypiRequest, pin: Callable[[PypiRequest], _Pins], reporter: Reporter) -> _Pins:
    """Pin a request with `pin`, leaving out each variant that only a dependency asks for."""
    asked = [
        (name, Requirement(spec))
        for name in sorted(problem.requests)
        for spec in problem.requests[name].specs
    ]
    askers: dict[str, str] = {canonicalize_name(requirement.name): name for name, requirement in asked}
    # A version that is known beforehand spares the solver a search through all of the variant's releases.
    exact: dict[str, str] = {
        canonicalize_name(requirement.name): bound.version
        for _, requirement in asked
        for bound in requirement.specifier
        if bound.operator == "==" and not bound.version.endswith("*") and not requirement.marker
    }
    seen: list[tuple[str, str, SpecifierSet]] = []

    def solve(stand_ins: list[_StandIn]) -> _Pins:
        seen.clear()
        supplied = {each.variant: ProvidedPackage(each.component, each.version) for each in stand_ins}
        return pin(
            attrs.evolve(
                problem,
                supplied={**supplied, **problem.supplied},
                on_requirement=lambda *requirement: seen.append(requirement),
            )
        )

    stand_ins = list(_stand_ins(askers, exact))
    pins = solve(stand_ins)
    solved: dict[str, str] = {file.project: file.version for own in pins.values() for file in own.files}
    if any(each.variant in solved for each in _stand_ins(askers, solved)):
        stand_ins = list(_stand_ins(askers, solved))
        pins = solve(stand_ins)
    for requirement in seen:
        problem.on_requirement(*requirement)
    required = {project for project, _, _ in seen} - problem.supplied.keys()
    for component, project, version, variant in stand_ins:
        if variant in required:
            reporter.note(f"{project} stands in for {variant}, which has the same files")
            replaced = (*pins[component].stands_in_for, Provision(f"{variant}=={version}"))
            pins[component] = attrs.evolve(pins[component], stands_in_for=replaced)
    return pins


def _stand_ins(askers: Mapping[str, str], versions: Mapping[str, str]) -> Iterator[_StandIn]:
    """Yield a stand-in for each unnamed variant of a named project whose version is known."""
    for family in read_data("python-packaging")["variants"]:
        for chosen in [project for project in family if project in askers and project in versions][:1]:
            for variant in family:
                if variant not in askers:
                    yield _StandIn(askers[chosen], chosen, versions[chosen], variant)
