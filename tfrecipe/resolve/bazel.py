"""Check a Bazel build's settings when locking, and pin those of its downloads that lack a hash."""

import difflib
from collections.abc import Iterator

import attrs

from tfrecipe.catalog import eras
from tfrecipe.digest import Sha256, hash_value
from tfrecipe.errors import FetchError, InputError, redacted
from tfrecipe.files import write_atomically
from tfrecipe.lockfile.builds import BazelBuild, TensorflowBuild
from tfrecipe.lockfile.model import Node
from tfrecipe.lockfile.pins import ExternalPin
from tfrecipe.recipe.discovery import is_installed_copy
from tfrecipe.recipe.model import Component, External
from tfrecipe.resolve.state import LockState
from tfrecipe.schema.types import RepositoryName
from tfrecipe.sources.bazel.declarations import Declaration
from tfrecipe.sources.bazel.entries import entry_name, rewritten
from tfrecipe.sources.bazel.scan import WorkspaceScan, is_source_fetched, scan_workspace, source_identity
from tfrecipe.sources.download import fetch_and_trust
from tfrecipe.sources.kinds import PINNERS
from tfrecipe.sources.url import filename_of
from tfrecipe.text import suggestion
from tfrecipe.versions import numbers

Externals = dict[RepositoryName, ExternalPin]


def pin_bazel_build(name: str, component: Component, node: Node, state: LockState) -> Node:
    """Return the node with its `externals` pinned, after checking its settings against its source.

    Downloads that the source declares without a hash are trusted on first use. A node that Bazel does not
    build is returned unchanged.
    """
    build = node.build
    if not isinstance(build, BazelBuild | TensorflowBuild):
        return node
    if isinstance(build, TensorflowBuild):
        _check_settings(name, build, node, component)
    kept = state.kept(name)
    unchanged = kept is not None and source_identity(kept) == source_identity(node)
    previous = kept.externals if kept else {}
    stated = {
        external: _pin_external(entry, previous.get(external), state)
        for external, entry in component.externals.items()
    }
    # What first use pinned earlier, while the recipe gives no hash of its own.
    earlier = {
        external: attrs.evolve(pin, urls=urls)
        for external, pin in previous.items()
        if pin.declared and not stated.get(external, ExternalPin()).replaces
        if (urls := stated.get(external, ExternalPin()).urls) == pin.urls or pin.sha256
    }
    found = _scan_if_possible(name, node, unchanged, state)
    if found is None:
        # Features that are locked already may have been checked against the source, which knows better.
        is_locked = unchanged and kept is not None and _features(kept) == _features(node)
        if node.role == "tensorflow" and not is_locked:
            eras.require_release_features(name, node.version or "", _features(node))
        return attrs.evolve(node, externals=dict(sorted((stated | (earlier if unchanged else {})).items())))
    if isinstance(build, TensorflowBuild):
        eras.require_buildable(name, found.tensorflow, build.features)
    node = attrs.evolve(
        node,
        externals=dict(sorted((stated | dict(_hashes(found, stated, earlier, previous, state))).items())),
    )
    rewritten(node, found.declared)
    _warn_of_near_misses(stated, found, state)
    return node


def _pin_external(entry: External, previous: ExternalPin | None, state: LockState) -> ExternalPin:
    pin = ExternalPin(strip_prefix=entry.strip_prefix, add_prefix=entry.add_prefix)
    if not (entry.git or entry.path):
        return attrs.evolve(pin, urls=entry.urls, sha256=entry.sha256)
    pinner = PINNERS["git" if entry.git else "path"]
    source = pinner(entry.as_component(), previous.source if previous else None, state.pinning)
    return attrs.evolve(pin, source=source)


def _warn_of_near_misses(stated: Externals, found: WorkspaceScan, state: LockState) -> None:
    """Warn of likely typos. An unknown name is no error, since a download may declare it in turn."""
    names = {declaration.name for declaration in found.declared}
    for name in sorted(stated.keys() - names - set(found.used)):
        for near in difflib.get_close_matches(name, sorted(names), n=1, cutoff=0.7):
            message = f"the source itself declares no download '{name}'; did you mean '{near}'?"
            state.pinning.context.reporter.warn(message)


def _features(node: Node) -> dict[str, bool]:
    return node.build.features if isinstance(node.build, TensorflowBuild) else {}


def _check_settings(name: str, build: TensorflowBuild, node: Node, component: Component) -> None:
    if node.role == "tensorflow" and numbers(node.version or "") >= eras.FIRST_UNSUPPORTED:
        raise eras.hermetic_error(name)
    known = eras.eras().features
    for feature in (*build.features, *build.libraries):
        if feature not in known:
            raise InputError("no-feature", f"{name}: unknown feature '{feature}'{suggestion(feature, known)}")
        if (
            known[feature].library
            and build.features.get(feature)
            and build.libraries.get(feature) not in component.needs
        ):
            hint = (
                f'Add a component that holds it to `needs`, and name it: build.libraries.{feature} = "NAME".'
            )
            raise InputError("no-library", f"{name}: the feature {feature} needs a library", hint)
    if bool(build.targets) != bool(build.outputs):
        raise InputError(
            "bad-recipe", f"{name}: `build.targets` and `build.outputs` go together", "Give both, or neither."
        )


def _scan_if_possible(name: str, node: Node, unchanged: bool, state: LockState) -> WorkspaceScan | None:
    """Scan the source, fetching it if it is new, or return None if it cannot be read now.

    In that case it is scanned by the first lock after it has been fetched.
    """
    context = state.pinning.context
    if state.pinning.checking or node.pending or (unchanged and not is_source_fetched(node, context)):
        return None
    try:
        return scan_workspace(name, node, context)
    except FetchError as error:
        if error.code not in ("fetch-failed", "offline"):
            raise
    context.reporter.warn(
        f"the source of {name} cannot be fetched now, so Bazel's downloads were not checked for hashes"
    )
    return None


def _hashes(
    found: WorkspaceScan, stated: Externals, earlier: Externals, previous: Externals, state: LockState
) -> Iterator[tuple[RepositoryName, ExternalPin]]:
    for declaration in found.declared:
        name = RepositoryName(declaration.name)
        own = stated.get(name, ExternalPin())
        # Another name's replacement serves this one too, unless the last lock already told the two apart.
        twin = entry_name(declaration, stated, found.declared)
        told_apart = name in earlier and previous.get(twin) == stated.get(twin)
        if twin != name and stated[twin].replaces and not told_apart:
            continue
        if not declaration.sha256 and not own.replaces:
            if name in earlier and earlier[name].declared == _redacted_urls(declaration):
                yield name, earlier[name]
            elif pin := _on_first_use(declaration, own, state):
                yield name, pin


def _redacted_urls(declaration: Declaration) -> tuple[str, ...]:
    return tuple(map(redacted, declaration.urls))


def _on_first_use(declaration: Declaration, own: ExternalPin, state: LockState) -> ExternalPin | None:
    """Download and pin a file that has no hash. Return None while offline, which says nothing of the URL."""
    context, pin = state.pinning.context, attrs.evolve(own, declared=_redacted_urls(declaration))
    # The lock of an installed recipe is never written, so the store remembers for it.
    remembered = context.store.place("cache", "first-use") / hash_value(declaration.urls)
    is_installed = is_installed_copy(context.recipe_file)
    if is_installed and remembered.is_file():
        return attrs.evolve(pin, sha256=Sha256(remembered.read_text()))
    try:
        file = fetch_and_trust(filename_of(declaration.urls[0]), [*own.urls, *declaration.urls], context)
    except FetchError as error:
        if error.code == "offline":
            return None
        context.reporter.warn(
            f"Bazel's @{declaration.name} has no hash and cannot be fetched; a build that needs it will fail"
        )
        return attrs.evolve(pin, unreachable=True)
    context.reporter.warn(f"trusted Bazel's @{declaration.name} on first use: sha256 {file.name}")
    if is_installed:
        write_atomically(remembered, file.name.encode())
    return attrs.evolve(pin, sha256=Sha256(file.name))
