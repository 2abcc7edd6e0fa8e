"""Download one file into the store, from the first of its mirrors that has it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from tfrecipe.digest import Sha256
from tfrecipe.errors import FetchError, redacted
from tfrecipe.net.http import TransferError, local_path
from tfrecipe.net.transfer import Transfer, WrongBytesError
from tfrecipe.sources import url_history
from tfrecipe.store.store import Store

if TYPE_CHECKING:
    from tfrecipe.sources.base import Context

SUPPLY = (
    "Check the network, add a mirror to `urls`, or get the file elsewhere and run `tfrecipe import FILE`."
)


@attrs.frozen(kw_only=True)
class Download:
    """Describes a file to fetch by its sha256.

    `mirrors` is a function, so that a registry is asked for URLs only when they are needed.
    """

    name: str
    sha256: Sha256
    size: int | None = None
    mirrors: Callable[[], Sequence[str]] = attrs.field(eq=False)
    manual: str | None = None
    from_registry: bool = True
    headers: Mapping[str, str] = attrs.field(factory=dict, eq=False)

    @property
    def id(self) -> str:
        """Return the sha256, which identifies the file whatever its name and URLs."""
        return self.sha256

    def is_fetched(self, store: Store) -> bool:
        """Tell whether the store has a download with this sha256."""
        return store.download(self.sha256).is_file()

    def parts(self, store: Store) -> list[Path]:
        """List the file's path in the store."""
        return [store.download(self.sha256)]

    def measure(self, context: "Context") -> int | None:
        """Return the size from the store, the lock or the first mirror, or None if none of them knows it."""
        if self.is_fetched(context.store):
            return context.store.download(self.sha256).stat().st_size
        with suppress(FetchError):
            return self.size if self.size is not None else context.network.size_of(self.mirrors()[0])
        return None

    def fetch(self, context: "Context") -> Path:
        """Return the file's path in the store, after downloading it if it is missing.

        By-hash mirrors are tried before the file's own URLs.
        """
        store = context.store
        if not self.is_fetched(store):
            if not self.fetch_by_hash(context):
                self._fetch_from(self.mirrors(), self.headers, context)
            if not self.from_registry:
                _mark_if_manual(self.sha256, self.mirrors(), self.manual, store)
                url_history.remember(self.sha256, self.mirrors(), store)
        return store.download(self.sha256)

    def fetch_by_hash(self, context: "Context") -> bool:
        """Try only the site's by-hash mirrors and caches, and return whether the store now has the file.

        They are not sent `headers`.
        """
        for url in () if self.is_fetched(context.store) else context.mirrors.holding(self.sha256):
            try:
                self._fetch_from([url], {}, context)
                break
            except FetchError as error:
                context.reporter.warn(f"passed over a mirror: {error}")
        return self.is_fetched(context.store)

    def _fetch_from(self, urls: Sequence[str], headers: Mapping[str, str], context: "Context") -> None:
        store = context.store
        with store.locked(self.sha256, self.name):
            if not self.is_fetched(store):
                transfer = Transfer(store.folder("partial") / self.sha256, self.sha256, self.size, headers)
                _download_from_first(self.name, urls, transfer, context, self.manual)

    def why_unreachable(self, context: "Context") -> str | None:
        """Probe each URL once, and describe the failures if all fail.

        A file from a registry, or one that a by-hash mirror may hold, is assumed to be reachable.
        """
        reasons = []
        if self.from_registry or any(context.mirrors.holding(self.sha256)):
            return None
        for url in map(context.settings.rewritten, self.mirrors()):
            if (reason := context.network.probe_failure(url)) is None:
                return None
            reasons.append(f"{redacted(url)}: {reason}")
        by_hand = [f"get it by hand: {self.manual}"] if self.manual else []
        heading = f"cannot fetch {self.name} (sha256 {self.sha256}):"
        return "\n  ".join([heading, *reasons, *by_hand]) if reasons else None


def _mark_if_manual(sha256: Sha256, urls: Sequence[str], manual: str | None, store: Store) -> None:
    if manual or all(map(local_path, urls)):
        mark_irreplaceable(sha256, store)


def mark_irreplaceable(sha256: Sha256, store: Store) -> None:
    """Mark a file that cannot be downloaded again, so that `gc` keeps it."""
    store.mark("imported", sha256)


def fetch_and_trust(
    name: str, urls: Sequence[str], context: "Context", manual: str | None = None, size: int | None = None
) -> Path:
    """Download a file that has no hash yet, and return its path in the store, whose name is its sha256."""
    with context.store.scratch() as scratch:
        transfer = Transfer(scratch / "file", None, size, {})
        file = _download_from_first(name, urls, transfer, context, manual)
    if not transfer.is_measured and size is None:
        context.reporter.warn(f"the server stated no length for {name}, so it may have been cut short")
    _mark_if_manual(Sha256(file.name), urls, manual, context.store)
    url_history.remember(Sha256(file.name), urls, context.store)
    return file


def confirm(name: str, urls: Sequence[str], sha256: Sha256, size: int | None, context: "Context") -> None:
    """Check that new URLs serve the file with this hash, even if the store has the file already.

    Other bytes are an error, while URLs that cannot be reached cause only a warning.
    """
    try:
        with context.store.scratch() as scratch:
            _download_from_first(name, urls, Transfer(scratch / "file", sha256, size, {}), context, None)
    except FetchError as error:
        if error.code == "hash-mismatch":
            error.hint = "The URL has changed and `sha256` has not. Give the new file's, or remove it."
            raise
        context.reporter.warn(
            f"{name} has the sha256 of another URL, and cannot be fetched now to check that"
        )
    else:
        url_history.remember(sha256, urls, context.store)


def _download_from_first(
    name: str, urls: Sequence[str], transfer: Transfer, context: "Context", manual: str | None
) -> Path:
    failures: list[tuple[str, TransferError]] = []
    with context.reporter.task("fetch", name, transfer.size) as task:
        for url in map(context.settings.rewritten, urls):
            try:
                sha256 = transfer.run(url, context.network, task)
            except TransferError as error:
                failures.append((redacted(url), error))
            else:
                for failed, reason in failures:
                    context.reporter.warn(f"passed over {failed}: {reason}")
                return context.store.keep_download(transfer.path, sha256)
        label = f"{name} (sha256 {transfer.expected})" if transfer.expected else name
        raise _failure(label, failures, manual, context.settings.offline)


def _failure(
    name: str, failures: list[tuple[str, TransferError]], manual: str | None, offline: bool
) -> FetchError:
    message = "\n  ".join([f"cannot fetch {name}:", *(f"{url}: {error}" for url, error in failures)])
    code, hint = "fetch-failed", SUPPLY
    if any(isinstance(error, WrongBytesError) for _, error in failures):
        code, hint = "hash-mismatch", "Nothing was kept. Change `sha256` only if you trust the new file."
    elif offline:
        code, hint = (
            "offline",
            "Run `tfrecipe fetch` where there is a network, or bring the file to `tfrecipe import`.",
        )
    if manual:
        hint = f"This file must be fetched by hand: {manual}\nThen run `tfrecipe import FILE`."
    return FetchError(code, message, hint)
