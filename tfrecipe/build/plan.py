"""Plan the work that a lock needs in one store: a step per node, each with its key."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from pathlib import Path

import attrs

from tfrecipe.build.isolation import Isolation
from tfrecipe.errors import FetchError, InputError
from tfrecipe.lockfile.builds import TensorflowBuild
from tfrecipe.lockfile.keys import Inputs, key_of, node_inputs
from tfrecipe.lockfile.model import ROLES_OUTSIDE_ENVIRONMENTS, Lock, Node
from tfrecipe.lockfile.pins import CondaPin, EditablePin, HostPin, ImagePin, PypiPin
from tfrecipe.machine import base_system
from tfrecipe.sandbox.command import HOST, IMAGE
from tfrecipe.schema.types import NodeName
from tfrecipe.sources.base import Caches, Context, Fetchable
from tfrecipe.sources.host import HostComponent, probe_host
from tfrecipe.sources.host_files import HostFiles, survey_host
from tfrecipe.sources.kinds import inputs_of
from tfrecipe.store.entry import RECORD
from tfrecipe.store.store import Entry


@attrs.frozen(kw_only=True, eq=False)
class Step:
    """Joins a node to the inputs that decide its result and the store entry that will hold the result."""

    name: NodeName
    node: Node
    inputs: Inputs
    entry: Entry
    # The image, if there is one, then the node's needs and their run-time closure.
    build_inputs: tuple["Step", ...] = attrs.field(repr=False)
    # What was found on this machine, for a `host` component.
    found: HostComponent | None = None
    # Where an editable project lives. It is part of an environment's key, but not of the step's.
    project_folder: Path | None = None
    # The state of that component's files, if any build sees it.
    files: HostFiles | None = None

    @property
    def isolation(self) -> str | None:
        """Return the kind of isolation in which the step runs, or None for a step that runs nothing."""
        return str(found) if (found := self.inputs.get("host", {}).get("isolation")) else None

    @property
    def path(self) -> Path:
        """Return the directory that holds the step's result."""
        return self.found.prefix if self.found else self.entry.path


@attrs.frozen(kw_only=True)
class PlanOptions:
    """Holds the choices that shape a plan."""

    # The goals. Without any, they are the environment and every component that no build needs.
    only: tuple[NodeName, ...] = ()
    # Whether the run-time dependencies of `only` are goals too.
    run_needs: bool = True
    # Build again and compare with the first result: the builds in `only`, or else all of them.
    rebuild: bool = False
    # Plan a build that a binary cache offers without its needs.
    use_caches: bool = False
    # Do not build the goals, even if their results are missing: only let Bazel fetch its downloads.
    fetch_only: bool = False


@attrs.frozen(kw_only=True)
class Plan:
    """Lists a lock's steps, and which of them must run. A plan never changes; a backend returns outcomes."""

    lock: Lock
    options: PlanOptions
    # In build order.
    steps: Mapping[NodeName, Step]
    goals: tuple[NodeName, ...]
    # The steps whose results are in the store or on the host.
    present: frozenset[NodeName]
    # The steps that must run, in build order. A step is neither present nor missing if no goal needs it.
    missing: tuple[Step, ...]
    # The builds to run again and compare.
    rebuilds: tuple[Step, ...] = ()
    # The missing steps whose results a binary cache offers.
    in_cache: frozenset[NodeName] = frozenset()
    # The present steps whose results have just been taken from a binary cache.
    substituted: frozenset[NodeName] = frozenset()


def default_goals(lock: Lock) -> list[NodeName]:
    """List what `realize` makes by default: the environment, and each component that no build needs."""
    ends = [name for name in lock.graph.roots if lock.components[name].role not in ROLES_OUTSIDE_ENVIRONMENTS]
    return lock.graph.runtime_closure([*ends, *lock.environment.components])


def required_nodes(lock: Lock, names: Collection[NodeName]) -> list[NodeName]:
    """List the named nodes and all their dependencies in build order, after the image if one needs it."""
    closure, image = lock.graph.closure(names), image_of(lock)
    system = [image] if image and any(_runs_in_image(lock, name) for name in closure) else []
    return [*system, *(name for name in closure if name not in system)]


def image_of(lock: Lock) -> NodeName | None:
    """Return the name of the lock's system image, or None if it has no image."""
    return next((name for name, node in lock.components.items() if isinstance(node.source, ImagePin)), None)


def _runs_in_image(lock: Lock, name: NodeName) -> bool:
    """Tell whether a node would use the lock's image.

    Builds do, and so do host components that are not part of the environment.
    """
    node = lock.components[name]
    return bool(node.build) or (isinstance(node.source, HostPin) and name not in lock.environment.components)


def make_plan(lock: Lock, isolation: Isolation, context: Context, options: PlanOptions | None = None) -> Plan:
    """Give each node its key, and find out which steps must run to reach the goals."""
    options = options or PlanOptions()
    goals = lock.graph.runtime_closure(options.only) if options.run_needs else list(options.only)
    goals = goals or default_goals(lock)
    order, system = required_nodes(lock, goals), base_system()
    caches = context.caches if options.use_caches else Caches()
    direct_needs = [need for node in lock.components.values() if node.build for need in node.needs]
    read_by_builds = set(lock.graph.runtime_closure(direct_needs))

    @cache
    def probe(name: NodeName, role: str | None, pin: HostPin) -> tuple[HostComponent, HostFiles | None]:
        found = probe_host(name, role, pin)
        if pin.prefix and found.prefix != Path(pin.prefix).resolve():
            context.reporter.warn(
                f"{name}: {pin.prefix} only leads to the installation in {found.prefix}, as a virtualenv "
                "does. That installation is used, without the virtualenv's packages. Set `prefix` to it, and "
                "add the packages that you need to the recipe."
            )
        return found, survey_host(found, role, context.store) if name in read_by_builds else None

    def plan_for(fallback: str) -> Plan:
        steps: dict[NodeName, Step] = {}
        for name in order:
            steps[name] = step = _step(lock, name, steps, system | {"isolation": HOST}, probe, context)
            for host in isolation.elsewhere if step.isolation == HOST else ():
                if (theirs := _step(lock, name, steps, host, probe, context)).entry.exists():
                    steps[name] = step = theirs
                    break
            # An isolated result serves every machine. Any other serves only a machine with no sandbox.
            if step.isolation == HOST != fallback and not (step.entry.exists() or caches.offers(step.entry)):
                steps[name] = _step(lock, name, steps, system | {"isolation": fallback}, probe, context)
        return _select_work(lock, steps, goals, options, caches)

    # Finding out whether this machine can isolate takes time, so it is done only if something must be built.
    plan = plan_for(HOST)
    builds_here = any(step.isolation == HOST and step.name not in plan.in_cache for step in plan.missing)
    return plan_for(isolation.kind) if builds_here and isolation.kind != HOST else plan


def _select_work(
    lock: Lock, steps: dict[NodeName, Step], goals: list[NodeName], options: PlanOptions, caches: Caches
) -> Plan:
    """Walk down from the goals, and stop at each result that is present or that a cache offers."""
    chosen = [step for step in steps.values() if not options.only or step.name in options.only]
    rebuilds = [step for step in chosen if options.rebuild and step.node.build]
    wanted = {*goals, *(need.name for step in rebuilds for need in (step, *step.build_inputs))}
    present, missing, in_cache = set(), [], set()
    for step in reversed(steps.values()):
        if (step.found or step.entry.exists()) and not (options.fetch_only and step.name in goals):
            present.add(step.name)
        elif step.name in wanted:
            missing.append(step)
            if step.node.build and caches.offers(step.entry):
                in_cache.add(step.name)
            else:
                wanted.update(need.name for need in step.build_inputs)
    return Plan(
        lock=lock,
        options=options,
        steps=steps,
        goals=tuple(goals),
        present=frozenset(present),
        missing=tuple(reversed(missing)),
        rebuilds=tuple(rebuilds),
        in_cache=frozenset(in_cache),
    )


def _step(
    lock: Lock,
    name: NodeName,
    earlier: dict[NodeName, Step],
    system: dict[str, str],
    probe: Callable[[NodeName, str | None, HostPin], tuple[HostComponent, HostFiles | None]],
    context: Context,
) -> Step:
    node = lock.components[name]
    # `required_nodes` puts the image first.
    image = next(iter(earlier.values()), None)
    in_image = image is not None and isinstance(image.node.source, ImagePin) and _runs_in_image(lock, name)
    sees = (*([image] if image and in_image else []), *(earlier[need] for need in lock.visible_needs(name)))
    found, files = None, None
    if isinstance(node.source, HostPin) and not in_image:
        found, files = probe(name, node.role, node.source)

    def step(host: dict[str, str]) -> Step:
        inputs = node_inputs(lock, name, {need.name: need.entry.key for need in sees}, host)
        entry = context.store.entry(key_of(inputs), name)
        folder = context.absolute(node.source.path) if isinstance(node.source, EditablePin) else None
        planned = Step(
            name=name,
            node=node,
            inputs=inputs,
            entry=entry,
            build_inputs=sees,
            found=found,
            files=files,
            project_folder=folder,
        )
        return _built_before_fingerprints(planned, lock, context) or planned

    if isinstance(node.source, HostPin) and in_image:
        return step({"isolation": IMAGE, "prefix": node.source.prefix or ""})
    if not node.build:
        fingerprint = {"fingerprint": files.fingerprint} if files else {}
        return step(found.identity() | fingerprint if found else {})
    if (
        isinstance(node.build, TensorflowBuild)
        and not lock.target.compute_capabilities
        and any(need.node.role == "cuda" for need in sees)
    ):
        hint = 'Name the cards under [target]: gpus = ["Tesla V100"], or compute_capabilities = ["7.0"].'
        raise InputError("no-target", f"{name} is built with CUDA, but for no card", hint)
    return step({"isolation": IMAGE} if in_image else system)


def _built_before_fingerprints(step: Step, lock: Lock, context: Context) -> Step | None:
    """Return the step under the key of older releases, which knew a host component by a single file.

    Such a result counts only if none of the component's files has changed since it was made.
    """
    changes = [need.files.changed_ns for need in step.build_inputs if need.files]
    if not changes or step.entry.exists():
        return None
    former = {
        need.name: key_of(node_inputs(lock, need.name, {}, need.found.identity()))
        for need in step.build_inputs
        if need.found
    }
    inputs = step.inputs | {"needs": step.inputs["needs"] | former}
    entry = context.store.entry(key_of(inputs), step.name)
    if entry.exists() and (entry.folder / RECORD).stat().st_mtime_ns > max(changes):
        return attrs.evolve(step, inputs=inputs, entry=entry)
    return None


def require_no_pending(lock: Lock, names: Collection[NodeName]) -> None:
    """Raise `FetchError` if any of the named nodes has a pending pin."""
    if lines := [f"{name}: {reason}" for name in names for reason in lock.components[name].pending]:
        hint = "Make the file reachable and run `tfrecipe lock`, or give its `sha256` in the recipe."
        raise FetchError("pending", "\n  ".join(["some pins are pending:", *lines]), hint)


def missing_inputs(nodes: Collection[Node], context: Context) -> Iterator[Fetchable]:
    """Yield each input of these nodes that the store lacks, once.

    The sources of builds come first and packages from registries last, so that failures show early.
    """
    seen = set()
    for node in sorted(nodes, key=lambda node: (not node.build, isinstance(node.source, CondaPin | PypiPin))):
        for wanted in () if node.pending else inputs_of(node, context):
            if wanted.id not in seen and not wanted.is_fetched(context.store):
                seen.add(wanted.id)
                yield wanted
