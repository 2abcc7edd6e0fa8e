"""The interface of a source kind, and what it is handed."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import attrs

from tfrecipe.config import Settings
from tfrecipe.errors import CheckError
from tfrecipe.lockfile.model import Node
from tfrecipe.net.http import HttpClient
from tfrecipe.net.mirrors import Mirrors
from tfrecipe.net.simple_index import Index
from tfrecipe.reporter import Reporter
from tfrecipe.store.store import Entry, StagingDir, Store

P = TypeVar("P")


class Caches:
    """Results that others have made. This one has none."""

    def offers(self, entry: Entry) -> bool:
        return False

    def take(self, entry: Entry, context: "Context") -> bool:
        """Publish what is offered. After a refusal, which it warns of, the entry is offered no more."""
        return False


@attrs.frozen(kw_only=True)
class Context:
    settings: Settings
    reporter: Reporter
    store: Store
    network: HttpClient
    index: Index
    mirrors: Mirrors
    caches: Caches
    recipe_file: Path
    # The lock's paths are relative to its folder.
    lock_file: Path
    # As in a Slurm job, which fetches nothing and may yet reach Bazel's remote cache.
    only_inputs_offline: bool = False

    def absolute(self, path: str) -> Path:
        return Path(os.path.normpath(self.lock_file.parent / path))

    def relative(self, path: Path | str) -> str:
        return Path(os.path.relpath(path, self.lock_file.parent)).as_posix()


@contextmanager
def without_retries(context: Context) -> Iterator[Context]:
    """Give a context that tries each request once, for finding out what else is missing after a failure."""
    with closing(HttpClient(attrs.evolve(context.settings, retries=0), context.reporter)) as network:
        yield attrs.evolve(context, network=network, index=Index(network, context.store))


@attrs.frozen(kw_only=True)
class PinOptions:
    """The terms on which a lock is being made."""

    context: Context
    # Only find out whether the lock is fresh.
    checking: bool = False
    allow_pending: bool = False

    def raise_if_check_only(self, reason: str) -> None:
        """Call this before any work that only a stale lock calls for."""
        if self.checking:
            raise CheckError("stale-lock", reason)


class Fetchable(Protocol):
    """Something to bring into the store before a source can be laid out."""

    @property
    def id(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int | None:
        """Return the bytes that the lock records for it. Unlike `measure`, this asks no server."""

    def is_fetched(self, store: Store) -> bool: ...

    def parts(self, store: Store) -> Sequence[Path | Entry]:
        """The downloads and entries that it consists of, once it is fetched."""

    def measure(self, context: Context) -> int | None: ...

    def why_unreachable(self, context: Context) -> str | None:
        """From one quick look. None if it may well be had."""

    def fetch(self, context: Context) -> object: ...


@attrs.frozen
class UnpackTarget:
    """Where a source is laid out, for which node, and with which of its needs made."""

    draft: StagingDir
    name: str
    node: Node
    needs: Mapping[str, Entry]


class SourceKind(Generic[P]):
    def inputs(self, pin: P, context: Context) -> Sequence[Fetchable]:
        return ()

    def unpack(self, pin: P, placement: UnpackTarget, context: Context) -> None:
        """Fill the draft's empty folder. All inputs are in the store by now."""
        raise NotImplementedError
