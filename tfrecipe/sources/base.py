"""Define the interface of a source kind, and the context that is passed to it."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import attrs

from tfrecipe.config import Settings
from tfrecipe.errors import CheckError
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.net.http import HttpClient
from tfrecipe.net.mirrors import Mirrors
from tfrecipe.net.simple_index import Index
from tfrecipe.prefix.wheel_workers import WheelWorkers
from tfrecipe.reporter import Reporter
from tfrecipe.schema.types import NodeName
from tfrecipe.store.store import Entry, StagingDir, Store

P = TypeVar("P")
Preparation = Callable[[WheelWorkers], object]


class Caches:
    """Supplies store entries that were built elsewhere. This base class has none to offer."""

    def offers(self, entry: Entry) -> bool:
        """Tell whether a binary cache has this entry."""
        return False

    def take(self, entry: Entry, context: "Context") -> bool:
        """Copy the entry from a cache into the store, and return whether that worked.

        A refused entry causes a warning and is not offered again.
        """
        return False


@attrs.frozen(kw_only=True)
class Context:
    """Holds the settings, store, network clients and file locations that one command works with."""

    settings: Settings
    reporter: Reporter
    store: Store
    network: HttpClient
    index: Index
    mirrors: Mirrors
    caches: Caches
    # Builds one node of a lock and returns its wheel. Locking lies below building, so it is handed this.
    build_wheel: Callable[[Lock, NodeName, "Context"], Path]
    recipe_file: Path
    # The lock's paths are relative to this file's directory.
    lock_file: Path
    # Offline mode covers only the inputs: a Slurm job fetches nothing, but may use Bazel's remote cache.
    only_inputs_offline: bool = False

    def absolute(self, path: str) -> Path:
        """Turn a path as written in the lock into an absolute path."""
        return Path(os.path.normpath(self.lock_file.parent / path))

    def relative(self, path: Path | str) -> str:
        """Turn a path into the form that the lock records, relative to the lock's directory."""
        return Path(os.path.relpath(path, self.lock_file.parent)).as_posix()


@contextmanager
def without_retries(context: Context) -> Iterator[Context]:
    """Give a context that tries each request once, for finding out what else is missing after a failure."""
    with closing(HttpClient(attrs.evolve(context.settings, retries=0), context.reporter)) as network:
        yield attrs.evolve(context, network=network, index=context.index.through(network))


@attrs.frozen(kw_only=True)
class PinOptions:
    """Tells the pinning functions whether they may make new pins and leave pins pending."""

    context: Context
    # Only find out whether the lock is fresh.
    checking: bool = False
    allow_pending: bool = False

    def raise_if_check_only(self, reason: str) -> None:
        """Raise `CheckError` in check-only mode.

        Call this before making a new pin, because needing a new pin means that the lock is stale.
        """
        if self.checking:
            raise CheckError("stale-lock", reason)


class Fetchable(Protocol):
    """Describes an input that must be in the store before a source can be unpacked."""

    @property
    def id(self) -> str:
        """Return a string that is equal for inputs with the same content."""

    @property
    def name(self) -> str:
        """Return the label that progress reports and errors show."""

    @property
    def size(self) -> int | None:
        """Return the size in bytes that the lock records. Unlike `measure`, this asks no server."""

    def is_fetched(self, store: Store) -> bool:
        """Tell whether the store has the whole input."""

    def parts(self, store: Store) -> Sequence[Path | Entry]:
        """List the downloads and store entries that make up the input, which must be fetched already."""

    def measure(self, context: Context) -> int | None:
        """Return the size in bytes, asking a server if necessary, or None if the size is unknown."""

    def why_unreachable(self, context: Context) -> str | None:
        """Probe once and return why the input cannot be fetched, or None if fetching may work."""

    def fetch(self, context: Context) -> object:
        """Bring the input into the store and verify it against its pin."""


@attrs.frozen
class UnpackTarget:
    """Names the directory to unpack into, the node being unpacked, and its dependencies' store entries."""

    staging: StagingDir
    name: str
    node: Node
    needs: Mapping[str, Entry]


class SourceKind(Generic[P]):
    """Lists the inputs of one kind of pin, and unpacks them."""

    def inputs(self, pin: P, context: Context) -> Sequence[Fetchable]:
        """List what must be fetched before `unpack` can run."""
        return ()

    def preparations(self, pin: P) -> Mapping[str, Preparation]:
        """Map an input's id to work that needs only that input, and that `unpack` would do otherwise."""
        return {}

    def unpack(self, pin: P, placement: UnpackTarget, context: Context) -> None:
        """Write the source's files into the empty staging directory. All inputs are in the store by now."""
        raise NotImplementedError
