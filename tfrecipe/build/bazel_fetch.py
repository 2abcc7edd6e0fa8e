"""Find out which downloads a Bazel build needs, and fetch them ahead of the build."""

from tfrecipe.build.isolation import Isolation
from tfrecipe.build.local_backend import LocalBackend
from tfrecipe.build.plan import PlanOptions, make_plan
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.machine import require_linux
from tfrecipe.schema.types import NodeName
from tfrecipe.sources.base import Context, Fetchable
from tfrecipe.sources.bazel.declarations import Declaration
from tfrecipe.sources.bazel.entries import files_to_download
from tfrecipe.sources.bazel.fetch import download_of
from tfrecipe.sources.bazel.needed_downloads import needed_downloads
from tfrecipe.sources.bazel.scan import declarations_of, uses_bazel


def load_bazel_build(lock: Lock, name: NodeName, isolation: Isolation, context: Context) -> None:
    """Let Bazel load a build without compiling, and fetch each download that it asks for.

    Only Bazel can say which of the declared downloads a build needs, and what those need in turn.
    """
    require_linux()
    options = PlanOptions(only=(name,), run_needs=False, fetch_only=True)
    plan, store = make_plan(lock, isolation, context, options), context.store
    needed = needed_downloads(plan.steps[name].entry.key, store)
    if needed is None or not all(store.download(sha256).is_file() for sha256 in needed):
        LocalBackend(isolation, context).run(plan).raise_on_failure()


def declared_downloads(name: str, node: Node, context: Context) -> list[Fetchable]:
    """List Bazel's missing downloads that have a hash, since only those can be fetched."""
    return [download_of(file, context) for file in missing_declarations(name, node, context) if file.sha256]


def missing_declarations(name: str, node: Node, context: Context) -> list[Declaration]:
    """List Bazel's downloads that the store lacks. A build fetches only those that it turns out to need."""
    declared = declarations_of(name, node, context) if uses_bazel(node) else ()
    if declared is None:
        context.reporter.note(f"Bazel's own downloads for {name} are listed once its source is there.")
    files = files_to_download(node, declared or ())
    return [file for file in files if not (file.sha256 and context.store.download(file.sha256).is_file())]
