"""Pins PyPI components: by the last lock while it still answers, and else by a solve."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tfrecipe.errors import ConflictError
from tfrecipe.lockfile.pins import PypiFile, PypiPin
from tfrecipe.prefix.python import TargetPython
from tfrecipe.resolve.pypi.request import PypiRequest
from tfrecipe.resolve.state import LockState
from tfrecipe.schema.types import PARSERS, FileName, PypiSpec
from tfrecipe.text import format_list

if TYPE_CHECKING:
    from tfrecipe.resolve.pypi.finder import PackageFinder, Release


def pin_pypi(problem: PypiRequest, python: TargetPython, terms: LockState) -> dict[str, PypiPin]:
    names = sorted(problem.requests)
    old = {
        name: node.source for name in names if (node := terms.old(name)) and isinstance(node.source, PypiPin)
    }
    question = [
        [python.version, python.glibc],
        {name: [sorted(request.specs), str(request.as_of)] for name, request in problem.requests.items()},
        {project: [supply.component, supply.version] for project, supply in problem.supplied.items()},
        {project: sorted(specs) for project, specs in problem.sdist_requires.items()},
    ]
    moving = any(map(terms.upgrades, [*names, *(file.project for pin in old.values() for file in pin.files)]))
    answered = terms.asked_before(f"pypi/{problem.label}", question) and len(old) == len(names)
    if answered and not moving and not _is_refused(old, problem):
        return old
    terms.pinning.raise_if_check_only(
        f"the PyPI packages of {format_list(names)} are not solved for this recipe"
    )

    from tfrecipe.resolve.pypi.finder import PackageFinder
    from tfrecipe.resolve.pypi.provider import solve

    context = terms.pinning.context
    releases = PackageFinder(python, context)
    with context.reporter.task("solve", f"PyPI packages of {format_list(names)}"):
        closures = solve(problem, _preferred(problem, old, terms), releases)
    for release in sorted(
        {release for own, _ in closures.values() for release in own}, key=lambda r: r.project
    ):
        if releases.facts(release).requires is None and release.project not in problem.sdist_requires:
            advice = f"if it has any, list them as `sdists.{release.project}.requires`"
            context.reporter.warn(f"{release.file.filename} does not declare its requirements; {advice}")
    return {
        name: PypiPin(
            python=FileName(python.minor),
            files=tuple(_pinned(release, releases) for release in own),
            supplied_by=tuple(sorted(suppliers)),
        )
        for name, (own, suppliers) in closures.items()
    }


def _is_refused(old: Mapping[str, PypiPin], problem: PypiRequest) -> bool:
    if not (referee := problem.referee):
        return False
    files = {(file.project, file.version) for pin in old.values() for file in pin.files}
    judged = sorted(release for release in files if referee.cares_about(release[0]))
    return any(referee.refusal_of(*judged, release) for release in judged)


def _preferred(problem: PypiRequest, old: Mapping[str, PypiPin], terms: LockState) -> dict[str, PypiFile]:
    """The pins to keep. What an upgraded component shares with another moves only if it must."""
    upgraded = [request for name, request in problem.requests.items() if terms.upgrades(name)]
    asked: set[str] = {
        canonicalize_name(Requirement(spec).name) for request in upgraded for spec in request.specs
    }
    kept = [file for name, pin in old.items() if not terms.upgrades(name) for file in pin.files]
    return {
        file.project: file for file in kept if file.project not in asked and not terms.upgrades(file.project)
    }


def _pinned(release: "Release", releases: "PackageFinder") -> PypiFile:
    facts = releases.facts(release)
    return PypiFile(
        project=FileName(release.project),
        version=str(release.version),
        filename=FileName(release.file.filename),
        sha256=facts.sha256,
        size=facts.size,
        build_requires=clean_specs(facts.build_requires, release.file.filename),
        compiled=facts.compiled,
    )


def clean_specs(specs: tuple[str, ...], owner: str) -> tuple[PypiSpec, ...]:
    try:
        return tuple(sorted({PypiSpec(PARSERS[PypiSpec](spec)) for spec in specs}))
    except ValueError as error:
        raise ConflictError(
            "pypi-conflict", f"{owner}: {error}", "Patch it, or choose another version."
        ) from None
