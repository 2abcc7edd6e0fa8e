"""Implement `tfrecipe doctor`, which checks whether this machine can build and run a stack."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import attrs

from tfrecipe.api.session import load, open_context
from tfrecipe.build.isolation import Isolation
from tfrecipe.build.plan import image_of, make_plan
from tfrecipe.build.preflight import resource_findings
from tfrecipe.catalog.loader import Catalog, load_catalog
from tfrecipe.catalog.model import REFUSE, WARN
from tfrecipe.catalog.rules import Finding, verdict_of
from tfrecipe.config import Settings, load_settings
from tfrecipe.diagnose.host import checks, resources
from tfrecipe.diagnose.host.probe import Host, probe
from tfrecipe.errors import MachineError
from tfrecipe.lockfile.model import Lock
from tfrecipe.machine import require_linux
from tfrecipe.reporter import Reporter
from tfrecipe.resolve.ensure_lock import LockMode, ensure_lock
from tfrecipe.sources.base import Context

BUILD, RUN = "build", "run"
# Without a recipe, free disk space is compared with what one CUDA and TensorFlow stack needs.
_TYPICAL_STACK = resources.ResourceEstimate(unpack=2 << 30, results=1)


@attrs.frozen(kw_only=True)
class HostFinding(Finding):
    """Reports a problem of this machine. `scopes` says what the problem affects: build, run or both."""

    scopes: tuple[str, ...]


@attrs.frozen(kw_only=True)
class DoctorResult:
    """Holds the probed host and its problems.

    `verdicts` has one verdict for building and one for running, and `verdict` is the worse of them.
    """

    recipe: str | None
    verdict: str
    verdicts: dict[str, str]
    findings: list[HostFinding]
    host: Host


def doctor(
    recipe: str | None = None, purpose: str | None = None, reporter: Reporter | None = None
) -> DoctorResult:
    """Probe this machine and check it, by itself or against a recipe's lock.

    `purpose` limits the check to building or running. If it is "run", a missing GPU is a refusal.
    """
    require_linux()
    if recipe is None:
        name, settings = None, load_settings(Path.cwd())
        host = probe(settings, load_catalog(settings.catalogs))
        build = [*_directory_findings(host), *_sandbox_findings(host, settings, None)]
        build += [
            attrs.evolve(finding, level=WARN)
            for finding in resources.disk_findings(host.store, _TYPICAL_STACK)
        ]
        run = [
            *checks.driver_findings(host.nvidia, host.libraries),
            *checks.shadow_findings(host.libraries),
        ]
    else:
        loaded = load(recipe)
        with open_context(loaded.path, reporter) as context:
            name, lock = loaded.name, ensure_lock(loaded, context, LockMode.PREFER_FRESH)
            catalog = load_catalog(context.settings.catalogs)
            host = probe(context.settings, catalog)
            build, run = _lock_findings(lock, host, catalog, context)
    if purpose == RUN:
        run = [attrs.evolve(f, level=REFUSE) if f.rule == checks.NO_GPU else f for f in run]
    scoped = {scope: found for scope, found in ((BUILD, build), (RUN, run)) if purpose in (None, scope)}
    findings = [
        HostFinding(
            **attrs.asdict(finding, recurse=False), scopes=tuple(s for s in scoped if finding in scoped[s])
        )
        for finding in dict.fromkeys(finding for found in scoped.values() for finding in found)
    ]
    return DoctorResult(
        recipe=name,
        verdict=verdict_of(findings),
        verdicts={scope: verdict_of(found) for scope, found in scoped.items()},
        findings=sorted(findings, key=lambda finding: finding.level != REFUSE),
        host=host,
    )


def _lock_findings(
    lock: Lock, host: Host, catalog: Catalog, context: Context
) -> tuple[list[Finding], list[Finding]]:
    """Return the findings that affect building the lock on this host, and those that affect running it."""
    # Tools that a build runs, and the tests after it, need the same glibc and processor as the result.
    platform = list(checks.platform_findings(lock, host.glibc, host.cpu, catalog))
    build = [*_directory_findings(host), *platform]
    if any(node.build for node in lock.components.values()):
        build += _sandbox_findings(host, context.settings, lock)
    try:
        build += resource_findings(make_plan(lock, Isolation(context, may_fetch=False), context), context)
    except MachineError as error:
        if not any(finding.rule == error.code for finding in build):
            build.append(
                Finding(rule=error.code, level=REFUSE, components=(), message=error.message, fix=error.hint)
            )
    run = [*platform, *checks.lock_findings(lock, host.nvidia, catalog)]
    if checks.is_for_gpu(lock):
        run += checks.driver_findings(host.nvidia, host.libraries)
    return _drop_waived(build, lock), _drop_waived(run, lock)


def _drop_waived(findings: Iterable[Finding], lock: Lock) -> list[Finding]:
    return [finding for finding in findings if finding.rule not in lock.waive]


def _directory_findings(host: Host) -> Iterator[Finding]:
    yield from resources.place_findings(host.store, "TFRECIPE_HOME", builds_here=not host.build_dir)
    if host.build_dir:
        yield from resources.place_findings(host.build_dir, "TFRECIPE_BUILD_DIR", builds_here=True)


def _sandbox_findings(host: Host, settings: Settings, lock: Lock | None) -> Iterator[Finding]:
    sandbox = host.sandbox
    has_image = bool(lock and image_of(lock))
    if sandbox.works or settings.sandbox == "off" or (has_image and sandbox.apptainer):
        return
    if has_image or settings.sandbox == "required":
        level, effect = (
            REFUSE,
            "and this recipe's builds need it" if has_image else "and the settings require it",
        )
    else:
        level, effect = WARN, "so builds will run without isolation"
    message = f"the sandbox does not work ({sandbox.obstacle}), {effect}"
    yield Finding(
        rule="no-sandbox", level=level, components=("sandbox",), message=message, fix=sandbox.fix or ""
    )
