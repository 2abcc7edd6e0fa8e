"""Implement `fetch`, and list what is still to be fetched."""

import shlex
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from tfrecipe.api.results import Fetch
from tfrecipe.api.session import RecipeLike, load, open_context
from tfrecipe.build.bazel_fetch import load_bazel_build
from tfrecipe.build.fetch import fetch_all
from tfrecipe.build.isolation import Isolation
from tfrecipe.build.plan import default_goals, missing_inputs, require_no_pending, required_nodes
from tfrecipe.errors import InputError
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.lockfile.pins import FilePin
from tfrecipe.recipe.model import Recipe
from tfrecipe.reporter import Reporter
from tfrecipe.resolve.ensure_lock import LockMode, complete_bazel_pins, ensure_lock, warn_of_findings
from tfrecipe.schema.types import NodeName
from tfrecipe.sources.base import Context, Fetchable
from tfrecipe.sources.bazel.scan import scan_workspace, uses_bazel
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
    with open_context(loaded.path, reporter) as context:
        return with_sizes(fetch_everything(loaded, locked, only, context)[1], context)


def fetch_everything(
    recipe: Recipe, locked: bool, only: Iterable[str], context: Context, every_bazel: bool = False
) -> tuple[Lock, list[Fetchable]]:
    """Lock the recipe and fetch its inputs, then return the lock and the inputs that were missing.

    With `every_bazel`, Bazel is asked even where a source declares no download, because Bazel has downloads
    of its own.
    """
    lock = ensure_lock(recipe, context, LockMode.LOCKED if locked else LockMode.UPDATE)
    warn_of_findings(lock, context)
    names = required_nodes(lock, component_names(only, lock) or default_goals(lock))
    if not locked:
        lock = complete_bazel_pins(recipe, lock, names, context)
    isolation = Isolation(context)
    inputs = still_to_fetch([lock.components[name] for name in names], isolation, context)
    fetch_all(inputs, context, {name: lock.components[name] for name in names})
    require_no_pending(lock, names)
    for name in names:
        node = lock.components[name]
        if uses_bazel(node) and (
            every_bazel or node.externals or scan_workspace(name, node, context).declared
        ):
            load_bazel_build(lock, name, isolation, context)
        if node.role == "driver" and isinstance(node.source, FilePin) and node.source.sha256:
            installer = shlex.quote(str(context.store.download(node.source.sha256)))
            context.reporter.note(
                f"tfrecipe never installs a driver. An administrator would run: sudo sh {installer}"
            )
    return lock, inputs


def component_names(words: Iterable[str], lock: Lock) -> list[NodeName]:
    """Return the words as node names, or raise `InputError` for a name that the lock lacks."""
    names = [NodeName(word) for word in ([words] if isinstance(words, str) else words)]
    for name in names:
        if name not in lock.components:
            raise InputError(
                "no-component", f"there is no component '{name}'{suggestion(name, lock.components)}"
            )
    return names


def still_to_fetch(nodes: Sequence[Node], isolation: Isolation, context: Context) -> list[Fetchable]:
    """List the nodes' missing inputs, and bubblewrap's if a build needs it."""
    helper = isolation.helper_inputs() if any(node.build for node in nodes) else []
    return [*missing_inputs(nodes, context), *(f for f in helper if not f.is_fetched(context.store))]


def with_sizes(inputs: Sequence[Fetchable], context: Context) -> list[Fetch]:
    """Pair each input's name with its size, asking servers in parallel where the size is unknown."""
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda wanted: Fetch(wanted.name, wanted.measure(context)), inputs))
