"""The `fetch` operation, and the list of what is still to be fetched."""

import shlex
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import attrs

from tfrecipe.api.locking import current_lock
from tfrecipe.api.project import RecipeLike, load, opened
from tfrecipe.api.results import Fetch
from tfrecipe.build import plan as planning
from tfrecipe.build.executor import Executor
from tfrecipe.build.fetching import fetch_all
from tfrecipe.build.isolation import Isolation
from tfrecipe.errors import InputError
from tfrecipe.events import Reporter
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.lockfile.pins import FilePin
from tfrecipe.machine import require_linux
from tfrecipe.recipe.model import Recipe
from tfrecipe.schema.values import NodeName
from tfrecipe.sources.base import Context, Input
from tfrecipe.sources.bazel.declarations import Declaration
from tfrecipe.sources.bazel.entries import files_to_download
from tfrecipe.sources.bazel.fetching import download_of
from tfrecipe.sources.bazel.needed import needed_downloads
from tfrecipe.sources.bazel.survey import declarations_of, is_at_hand, survey, uses_bazel
from tfrecipe.store.profile import Profile
from tfrecipe.text import suggestion


def fetch(
    recipe: RecipeLike = None,
    *,
    locked: bool = False,
    only: Iterable[str] = (),
    reporter: Reporter | None = None,
) -> list[Fetch]:
    """Download all that `realize` could need, and return what was missing."""
    loaded = load(recipe)
    with opened(loaded.path, reporter) as context:
        return described(fetch_everything(loaded, locked, only, context)[1], context)


def fetch_everything(
    recipe: Recipe, locked: bool, only: Iterable[str], context: Context, every_bazel: bool = False
) -> tuple[Lock, list[Input]]:
    """With `every_bazel`, Bazel is asked even where a source declares no download: it has its own."""
    lock = current_lock(recipe, context, locked)
    names = planning.closure_of(lock, component_names(only, lock) or planning.goals_of(lock))
    if not locked and read_bazel_sources(lock, names, context):
        lock = current_lock(recipe, context, locked)
    isolation = Isolation(context)
    inputs = still_to_fetch([lock.components[name] for name in names], isolation, context)
    fetch_all(inputs, context, {name: lock.components[name] for name in names})
    planning.refuse_pending(lock, names)
    for name in names:
        node = lock.components[name]
        if uses_bazel(node) and (every_bazel or node.externals or survey(name, node, context).declared):
            load_bazel_build(lock, name, isolation, context)
        if node.role == "driver" and isinstance(node.source, FilePin) and node.source.sha256:
            installer = shlex.quote(str(context.store.download(node.source.sha256)))
            context.reporter.note(
                f"tfrecipe never installs a driver. An administrator would run: sudo sh {installer}"
            )
    return lock, inputs


def read_bazel_sources(lock: Lock, names: Iterable[NodeName], context: Context) -> bool:
    """Fetch the sources that locking could not read. If any came, the lock may now gain pins."""
    came = False
    for name in names:
        node = lock.components[name]
        if not uses_bazel(node) or node.pending or is_at_hand(node, context):
            continue
        # What cannot be had is reported later, together with all else that is missing.
        if not any(wanted.why_unreachable(context) for wanted in planning.missing_inputs([node], context)):
            survey(name, node, context)
            came = True
    return came


def load_bazel_build(lock: Lock, name: NodeName, isolation: Isolation, context: Context) -> None:
    """Only Bazel can say which of the declared downloads a build needs, and what those need in turn."""
    require_linux()
    plan = planning.make_plan(lock, [name], False, isolation, context, run_needs=False)
    step, store = plan.steps[name], context.store
    needed = needed_downloads(step.entry.key, store)
    if needed is not None and all(store.download(sha256).is_file() for sha256 in needed):
        return
    # Planned as a rebuild, its needs are made even if its result is there.
    plan = planning.make_plan(lock, [name], True, isolation, context, run_needs=False)
    step = plan.steps[name]
    step.status = planning.PLANNED
    profile = Profile(store, context.recipe_file)
    Executor(attrs.evolve(plan, rebuilds=[]), isolation, profile, context).run(fetch_only=[step])


def component_names(words: Iterable[str], lock: Lock) -> list[NodeName]:
    names = [NodeName(word) for word in ([words] if isinstance(words, str) else words)]
    for name in names:
        if name not in lock.components:
            raise InputError(
                "no-component", f"there is no component '{name}'{suggestion(name, lock.components)}"
            )
    return names


def still_to_fetch(nodes: Sequence[Node], isolation: Isolation, context: Context) -> list[Input]:
    helper = isolation.helper_inputs() if any(node.build for node in nodes) else []
    return [*planning.missing_inputs(nodes, context), *(f for f in helper if not f.is_fetched(context.store))]


def declared_downloads(name: str, node: Node, context: Context) -> list[Input]:
    """List the missing downloads of Bazel's that can be fetched, which are those with a hash."""
    return [download_of(file, context) for file in missing_declarations(name, node, context) if file.sha256]


def missing_declarations(name: str, node: Node, context: Context) -> list[Declaration]:
    """List Bazel's downloads that the store lacks. A build fetches only those that it turns out to need."""
    declared = declarations_of(name, node, context) if uses_bazel(node) else ()
    if declared is None:
        context.reporter.note(f"Bazel's own downloads for {name} are listed once its source is there.")
    files = files_to_download(node, declared or ())
    return [file for file in files if not (file.sha256 and context.store.download(file.sha256).is_file())]


def described(inputs: Sequence[Input], context: Context) -> list[Fetch]:
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda wanted: Fetch(wanted.name, wanted.measure(context)), inputs))
