"""Check results against what the lock assumed about them.

`version`, `provides` and `requires` are no part of a key, so this runs on kept results too: correcting
them in the recipe rebuilds nothing.
"""

from collections.abc import Iterable, Iterator

import attrs
from packaging.requirements import InvalidRequirement
from packaging.utils import canonicalize_name

from tfrecipe.build.image_probe import check_image_component
from tfrecipe.build.outcomes import Outcomes, Status
from tfrecipe.build.plan import Step
from tfrecipe.errors import BuildError, FetchError
from tfrecipe.lockfile.model import Lock
from tfrecipe.lockfile.node_names import is_generated
from tfrecipe.lockfile.pins import FilePin, HostPin, PypiPin, SdistPin
from tfrecipe.prefix.legacy_metadata import parse_requirement
from tfrecipe.prefix.nvidia import version_in_headers
from tfrecipe.prefix.python import TargetPython
from tfrecipe.prefix.wheels import Metadata, wheel_metadata
from tfrecipe.reporter import Reporter
from tfrecipe.versions import matches, numbers


def check_version(step: Step) -> None:
    """Compare the version in a result's headers, or found in the image, with the recipe's.

    NVIDIA gives different releases the same file name, so the wrong file is easily pinned.
    """
    node = step.node
    if isinstance(node.source, HostPin) and step.isolation:
        check_image_component(step.name, node.source, step.path)
    elif isinstance(node.source, FilePin) and node.version:
        found = version_in_headers(step.path, node.role) or ""
        if any(a != b for a, b in zip(numbers(found), numbers(node.version), strict=False)):
            message = f"the recipe says {node.version}, but the headers in {node.source.filename} say {found}"
            raise FetchError("wrong-version", message, "Correct `version`, or pin the other file.")


def check_wheels(outcomes: Outcomes, reporter: Reporter) -> Outcomes:
    """Compare each wheel's metadata with the lock, and fail the first step whose wheel disagrees."""
    lock = outcomes.plan.lock
    if outcomes.error or outcomes.detached or not lock.python:
        return outcomes
    for step in outcomes.completed_steps():
        if step.found:
            continue
        files = step.entry.editable_wheels if step.project_folder else step.entry.wheels
        wheels = [wheel_metadata(wheel, wheel.name) for wheel in files]
        if step.node.provides or step.node.requires or step.node.project:
            if faults := [*_unkept_provisions(step, wheels), *_unmet(wheels, _users(step, lock), lock)]:
                message = "\n  ".join([f"{step.name}:", *faults])
                error = BuildError("wheel-metadata", message, _hint(step), wheel=step.name)
                statuses = {**outcomes.statuses, step.name: Status.FAILED}
                return attrs.evolve(outcomes, statuses=statuses, error=error)
        elif outcomes.statuses[step.name] is Status.BUILT and step.name in lock.environment.components:
            for fault in _unmet(wheels, lock.environment.components, lock):
                reporter.warn(f"{step.name}: {fault}; add it to the component's `requires`")
    return outcomes


def _hint(step: Step) -> str:
    if is_generated(step.name) and isinstance(step.node.source, SdistPin):
        return f"List what it requires as `sdists.{step.node.source.project}.requires`. The build is kept."
    return f"Correct `provides` and `requires` of {step.name}. The build is kept."


def _users(step: Step, lock: Lock) -> list[str]:
    """List the nodes whose closures must meet a wheel's requirements: its own, or the users of an sdist."""
    if is_generated(step.name):
        return [name for name, node in lock.components.items() if step.name in node.needs]
    return [step.name]


def _unkept_provisions(step: Step, wheels: list[Metadata]) -> Iterator[str]:
    made = ", ".join(f"{wheel.name}=={wheel.version}" for wheel in wheels) or "no wheel in $out or $out/dist"
    for provision in step.node.provides:
        name, _, version = provision.partition("==")
        named = [wheel for wheel in wheels if wheel.name == canonicalize_name(name)]
        if not any(not version or matches(wheel.version, f"=={version}") for wheel in named):
            yield f"it should provide {provision}, but it made {made}"


def _unmet(wheels: list[Metadata], holders: Iterable[str], lock: Lock) -> Iterator[str]:
    if not wheels:
        return
    assert lock.python
    python = TargetPython(lock.python.version, lock.target.glibc)
    nodes = [lock.components[name] for name in lock.graph.runtime_closure(holders)]
    held = {project: version for node in nodes for project, version in node.distributions()}
    pins = [node.source for node in nodes if isinstance(node.source, PypiPin)]
    held |= dict(provision.partition("==")[::2] for pin in pins for provision in pin.stands_in_for)
    held |= {wheel.name: wheel.version for wheel in wheels}
    set_aside = {override.project for pin in pins for override in pin.overrides}
    for wheel in wheels:
        for spec in wheel.requires:
            try:
                requirement = parse_requirement(spec)
            except InvalidRequirement:
                yield f"{wheel.name} has a requirement that cannot be read: {spec}"
                continue
            if not python.applies(requirement) or canonicalize_name(requirement.name) in set_aside:
                continue
            if (project := canonicalize_name(requirement.name)) not in held:
                yield f"{wheel.name} requires {spec}, which is not locked"
            elif (version := held[project]) and not requirement.specifier.contains(version, prereleases=True):
                yield f"{wheel.name} requires {spec}, but {version} is locked"
