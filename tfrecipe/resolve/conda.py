"""Solves a group of conda components together, and gives each the closure of its own specs."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tfrecipe import versions
from tfrecipe.catalog.roles import Role, roles
from tfrecipe.digest import Sha256
from tfrecipe.errors import ConflictError, FetchError, InputError, redacted
from tfrecipe.lockfile.pins import CondaFile, CondaPin
from tfrecipe.prefix import toolchains
from tfrecipe.recipe.model import Component
from tfrecipe.resolve.conda_constraints import CondaConstraints
from tfrecipe.resolve.state import LockState
from tfrecipe.schema.types import FileName
from tfrecipe.sources.base import Context
from tfrecipe.sources.conda import channel_url
from tfrecipe.text import format_list

if TYPE_CHECKING:
    from rattler import Client, RepoDataRecord

# The kernel of the distributions that have the default glibc, 2.28.
_LINUX = "4.18"
_MAX_CORRECTIONS = 8
# rattler's timeout covers a whole request, not each idle period, and a channel's index is large.
_TIMEOUTS_PER_REQUEST = 20


def is_conda(component: Component) -> bool:
    """Return whether a component comes from conda-forge.

    A role with no source or build of its own does, if the catalog lists conda packages for the role.
    """
    return bool(
        component.conda or (not component.source_keys and not component.build and _role(component).conda)
    )


def _role(component: Component) -> Role:
    return roles().get(component.role or "", Role())


def pin_conda(
    group: str, group_constraints: CondaConstraints, glibc: str, state: LockState
) -> dict[str, CondaPin]:
    """Pin the conda components of one group.

    The previous pins are reused without a solve if the inputs are unchanged, nothing is upgraded, and the
    pins still suit the chosen roles and the rules.
    """
    members = group_constraints.members
    old = {
        name: node.source
        for name in members
        if (node := state.old(name)) and isinstance(node.source, CondaPin)
    }
    inputs = [glibc, {name: [sorted(c.conda), c.role, c.version] for name, c in members.items()}]
    moving = any(map(state.upgrades, [*members, *(file.name for pin in old.values() for file in pin.files)]))
    state.record_solve_inputs(f"conda/{group}", inputs)
    unchanged = state.solve_inputs_unchanged(f"conda/{group}") and old.keys() == members.keys()
    if unchanged and not moving and not group_constraints.has_moved(old):
        return old
    state.pinning.raise_if_check_only(
        f"the conda packages of {format_list(members)} are not solved for this recipe"
    )
    context, preferred = state.pinning.context, _preferred(members, old, state)

    def solve(constraints: list[str]) -> dict[str, CondaPin]:
        import asyncio

        with context.store.cache_with_flock("conda-repodata") as cache:
            solution = asyncio.run(_solve(members, glibc, preferred, constraints, cache, context))
        return {
            name: CondaPin(
                files=_closure(component, solution),
                layout=old[name].layout if name in old and not state.upgrades(name) else toolchains.REVISION,
            )
            for name, component in members.items()
        }

    with context.reporter.task("solve", f"conda packages of {format_list(members)}"):
        return _solve_with_corrections(solve, group_constraints)


def _solve_with_corrections(
    solve: Callable[[list[str]], dict[str, CondaPin]], group_constraints: CondaConstraints
) -> dict[str, CondaPin]:
    """Solve, then retry with extra constraints while the result breaks a rule.

    If no retry helps, return the result anyway: the final lock check reports the violation.
    """

    def first_solvable(attempts: Iterable[list[str]]) -> tuple[list[str], dict[str, CondaPin]] | None:
        for constraints in attempts:
            with suppress(ConflictError):
                return constraints, solve(constraints)
        return None

    picks = list(group_constraints.picks())
    constraints, pins = first_solvable([picks] if picks else []) or ([], solve([]))
    for _ in range(_MAX_CORRECTIONS):
        firm = [constraint for constraint in constraints if constraint not in picks]
        attempts = (
            [*kept, *more] for more in group_constraints.corrections(pins) for kept in (constraints, firm)
        )
        if not (corrected := first_solvable(attempts)):
            break
        constraints, pins = corrected
    return pins


def _preferred(
    members: Mapping[str, Component], old: Mapping[str, CondaPin], state: LockState
) -> set[CondaFile]:
    """Return the locked files to keep.

    A file that an upgraded component shares with another component moves only if it must.
    """
    kept = {file for name, pin in old.items() if not state.upgrades(name) for file in pin.files}
    asked = {package for name, c in members.items() if state.upgrades(name) for package in _packages(c)}
    return {file for file in kept if file.name not in asked and not state.upgrades(file.name)}


def _specs(component: Component) -> list[str]:
    return sorted(spec.removeprefix("conda-forge::") for spec in component.conda or _role(component).conda)


def _packages(component: Component) -> list[str]:
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    names = []
    for spec in _specs(component):
        try:
            names.append(MatchSpec(spec).name.normalized)
        except InvalidMatchSpecError as error:
            raise InputError(
                "bad-recipe", f"{spec!r} is not a conda spec: {error}", 'Write it as "cmake=3.27".'
            ) from None
    return names


def _constraints(members: Mapping[str, Component], glibc: str) -> Iterator[str]:
    # The solver holds packages to the target's glibc, but not the sysroot that the compiler links against.
    yield f"sysroot_linux-64 <={glibc}"
    for component in members.values():
        if component.version:
            bounds = (
                sorted(str(bound) for bound in versions.specifier(component.version))
                if component.role
                else []
            )
            wanted = ",".join(bound.removeprefix("==") if bound.endswith("*") else bound for bound in bounds)
            yield from (f"{package} {wanted}" for package in _role(component).conda_versions)


def _limits(members: Mapping[str, Component], solution: Mapping[str, "RepoDataRecord"]) -> Iterator[str]:
    for role in map(_role, members.values()):
        chosen = [str(solution[name].version) for name in role.conda_versions if name in solution][:1]
        for affected, limit in role.conda_limits.items():
            yield from (limit for version in chosen if versions.matches(version, affected))


def _connection(context: Context) -> tuple[str, "Client"]:
    """Make the channel's URL and an HTTP client for rattler.

    By default, rattler would write a URL's password into its cache, read no netrc, and never time out.
    """
    from rattler.networking import AddHeadersMiddleware, Client, RetryMiddleware

    settings = context.settings
    try:
        url, headers = context.network.credentials.for_other_client(channel_url(settings))
    except ValueError:
        raise InputError(
            "bad-config", "`conda_url` is no valid URL", "Write / in a password as %2F."
        ) from None
    timeout = math.ceil(_TIMEOUTS_PER_REQUEST * settings.timeout)
    return url, Client([RetryMiddleware(settings.retries), AddHeadersMiddleware(headers)], timeout=timeout)


async def _solve(
    members: Mapping[str, Component],
    glibc: str,
    preferred: set[CondaFile],
    extra_constraints: list[str],
    cache: Path,
    context: Context,
) -> dict[str, "RepoDataRecord"]:
    import rattler
    from rattler.exceptions import FetchRepoDataError, GatewayError, SolverError

    for component in members.values():
        _packages(component)
    (url, client), offline = _connection(context), context.settings.offline
    channels, subdirs = [rattler.Channel(url)], [rattler.Subdir("linux-64"), rattler.Subdir("noarch")]
    gateway = rattler.Gateway(
        cache,
        rattler.SourceConfig(cache_action="force-cache-only" if offline else "cache-or-fetch"),
        client=client,
    )
    machine = {"__glibc": glibc, "__linux": _LINUX, "__unix": "0"}
    for component in members.values():
        if component.role == "cuda" and (cuda := versions.named_version(component.version or "")):
            machine["__cuda"] = cuda
    virtual = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in machine.items()
    ]

    async def solve(constraints: list[str]) -> dict[str, "RepoDataRecord"]:
        records = await rattler.solve(
            channels,
            sorted({spec for component in members.values() for spec in _specs(component)}),
            gateway,
            subdirs,
            locked_packages=locked,
            virtual_packages=virtual,
            constraints=constraints,
        )
        return {record.name.normalized: record for record in records}

    try:
        filenames = {file.filename for file in preferred}
        known = await gateway.query(
            channels, subdirs, sorted({file.name for file in preferred}), recursive=False
        )
        locked = [record for records in known for record in records if record.file_name in filenames]
        constraints = [*_constraints(members, glibc), *extra_constraints]
        solution = await solve(constraints)
        limits = list(_limits(members, solution))
        return await solve(constraints + limits) if limits else solution
    except SolverError as error:
        message = (
            f"no conda-forge packages satisfy {format_list(members)} together, for glibc {glibc}:\n{error}"
        )
        hint = "Loosen a version, raise `target.glibc`, or give a build tool a `group` of its own."
        raise ConflictError("conda-conflict", message.rstrip(), hint) from error
    except (GatewayError, FetchRepoDataError) as error:
        hint = "Run this where there is a network." if offline else "Check the network and `conda_url`."
        message = redacted(f"cannot read the conda channel {url}: {error}")
        raise FetchError("offline" if offline else "fetch-failed", message, hint) from error


def _closure(component: Component, solution: Mapping[str, "RepoDataRecord"]) -> tuple[CondaFile, ...]:
    from rattler import MatchSpec

    files: dict[str, CondaFile] = {}
    unvisited = _packages(component)
    while unvisited:
        name = unvisited.pop()
        if name in files or name not in solution:
            continue
        record = solution[name]
        if not record.sha256:
            raise FetchError(
                "no-hash", f"the channel gives no sha256 for {record.file_name}", "Choose another build."
            )
        depends = [MatchSpec(spec).name.normalized for spec in record.depends]
        files[name] = CondaFile(
            subdir=FileName(record.url.split("/")[-2]),
            filename=FileName(record.file_name),
            sha256=Sha256(record.sha256.hex()),
            size=record.size,
            python="python" in depends,
        )
        unvisited += depends
    return tuple(files[name] for name in sorted(files))
