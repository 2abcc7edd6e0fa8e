"""Pins PyPI components: from the previous lock while that still fits, and otherwise by a solve."""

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


def pin_pypi(problem: PypiRequest, python: TargetPython, state: LockState) -> dict[str, PypiPin]:
    """Return a pin for each component of a request.

    The previous pins are reused without a solve if the inputs are unchanged, nothing is upgraded, and no rule
    refuses them.
    """
    names = sorted(problem.requests)
    old = {
        name: node.source for name in names if (node := state.old(name)) and isinstance(node.source, PypiPin)
    }
    inputs = [
        [python.version, python.glibc],
        {name: [sorted(request.specs), str(request.as_of)] for name, request in problem.requests.items()},
        {project: [provided.component, provided.version] for project, provided in problem.supplied.items()},
        {project: sorted(specs) for project, specs in problem.sdist_requires.items()},
    ]
    moving = any(map(state.upgrades, [*names, *(file.project for pin in old.values() for file in pin.files)]))
    state.record_solve_inputs(f"pypi/{problem.label}", inputs)
    unchanged = state.solve_inputs_unchanged(f"pypi/{problem.label}") and len(old) == len(names)
    if unchanged and not moving and not _is_refused(old, problem):
        return old
    state.pinning.raise_if_check_only(
        f"the PyPI packages of {format_list(names)} are not solved for this recipe"
    )

    from tfrecipe.resolve.pypi.finder import PackageFinder
    from tfrecipe.resolve.pypi.provider import solve

    context = state.pinning.context
    finder = PackageFinder(python, context)
    with context.reporter.task("solve", f"PyPI packages of {format_list(names)}"):
        closures = solve(problem, _preferred(problem, old, state), finder)
    for release in sorted(
        {release for own, _ in closures.values() for release in own}, key=lambda r: r.project
    ):
        if finder.metadata_of(release).requires is None and release.project not in problem.sdist_requires:
            advice = f"if it has any, list them as `sdists.{release.project}.requires`"
            context.reporter.warn(f"{release.file.filename} does not declare its requirements; {advice}")
    return {
        name: PypiPin(
            python=FileName(python.minor),
            files=tuple(_pinned(release, finder) for release in own),
            supplied_by=tuple(sorted(suppliers)),
        )
        for name, (own, suppliers) in closures.items()
    }


def _is_refused(old: Mapping[str, PypiPin], problem: PypiRequest) -> bool:
    if not (checker := problem.checker):
        return False
    files = {(file.project, file.version) for pin in old.values() for file in pin.files}
    checked = sorted(release for release in files if checker.cares_about(release[0]))
    return any(checker.refusal_of(*checked, release) for release in checked)


def _preferred(problem: PypiRequest, old: Mapping[str, PypiPin], state: LockState) -> dict[str, PypiFile]:
    """Return the locked files to keep.

    A file that an upgraded component shares with another component moves only if it must.
    """
    upgraded = [request for name, request in problem.requests.items() if state.upgrades(name)]
    asked: set[str] = {
        canonicalize_name(Requirement(spec).name) for request in upgraded for spec in request.specs
    }
    kept = [file for name, pin in old.items() if not state.upgrades(name) for file in pin.files]
    return {
        file.project: file for file in kept if file.project not in asked and not state.upgrades(file.project)
    }


def _pinned(release: "Release", finder: "PackageFinder") -> PypiFile:
    dist = finder.metadata_of(release)
    return PypiFile(
        project=FileName(release.project),
        version=str(release.version),
        filename=FileName(release.file.filename),
        sha256=dist.sha256,
        size=dist.size,
        build_requires=clean_specs(dist.build_requires, release.file.filename),
        compiled=dist.compiled,
    )


def clean_specs(specs: tuple[str, ...], owner: str) -> tuple[PypiSpec, ...]:
    """Normalize and sort requirements. Raise `ConflictError`, naming `owner`, for an invalid requirement."""
    try:
        return tuple(sorted({PypiSpec(PARSERS[PypiSpec](spec)) for spec in specs}))
    except ValueError as error:
        raise ConflictError(
            "pypi-conflict", f"{owner}: {error}", "Patch it, or choose another version."
        ) from None
