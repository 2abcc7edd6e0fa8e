"""Read binary caches, which are plain files in a directory or on any web server.

entries/KEY.json   the format's version, and a signed statement per signer
results/SHA256     the archives that the statements name
downloads/SHA256   inputs, which need no signature because locks hold their hashes
"""

import json
from functools import partial
from pathlib import Path

import attrs

from tfrecipe.errors import FetchError, redacted
from tfrecipe.net.http import HttpClient
from tfrecipe.net.mirrors import Mirrors
from tfrecipe.schema.converter import converter, unstructure
from tfrecipe.share.entry_archive import publish_result
from tfrecipe.share.signing import Statement
from tfrecipe.sources.base import Caches, Context
from tfrecipe.sources.download import Download
from tfrecipe.store.store import Entry

FORMAT = 1
RESULTS = "results/"
LARGEST_LISTING = 16 << 20


class NewerFormatError(ValueError):
    """Reports a cache listing whose format is newer than this tfrecipe reads."""


def listing_name(entry: Entry) -> str:
    """Return the path, within a cache, of the listing that holds an entry's signed statements."""
    return f"entries/{entry.key}.json"


def read_listing(data: bytes) -> list[Statement]:
    """Parse a listing's statements. Raise `ValueError` if it is malformed or its format is newer."""
    try:
        listing = json.loads(data)
        if (found := listing["format"]) <= FORMAT:
            return converter.structure(listing["statements"], list[Statement])
    except (ValueError, KeyError, TypeError, RecursionError, ExceptionGroup):
        raise ValueError("its entry cannot be read") from None
    raise NewerFormatError(f"its entry has format {found}, and this tfrecipe reads up to {FORMAT}")


def listing_bytes(statements: list[Statement]) -> bytes:
    """Serialize statements as a listing."""
    listing = {"format": FORMAT, "statements": [unstructure(statement) for statement in statements]}
    return json.dumps(listing, indent=1, sort_keys=True).encode()


@attrs.frozen
class _Offer:
    place: str
    statement: Statement


class SignedCaches(Caches):
    """Substitutes results from the configured caches, if a trusted key has signed them."""

    def __init__(self, network: HttpClient, mirrors: Mirrors) -> None:
        self._settings, self._reporter, self._mirrors = network.settings, network.reporter, mirrors
        self._offers: dict[str, _Offer | None] = {}
        self._refused: set[tuple[str, str]] = set()

    def offers(self, entry: Entry) -> bool:
        """Return whether any cache has a trusted result for an entry."""
        return self._offer(entry) is not None

    def take(self, entry: Entry, context: Context) -> bool:
        """Fetch an entry's result from the first cache that works, and return whether any did."""
        while offer := self._offer(entry):
            try:
                fetch = partial(_fetch, offer, context)
                if publish_result(offer.statement, redacted(offer.place), fetch, context.store):
                    context.store.download(offer.statement.sha256).unlink(missing_ok=True)
                return True
            except FetchError as error:
                self._refuse(entry, offer.place, error.message)
                del self._offers[entry.key]
        return False

    def _offer(self, entry: Entry) -> _Offer | None:
        if entry.key not in self._offers:
            places = [place for place in self._settings.caches if (place, entry.key) not in self._refused]
            self._offers[entry.key] = next(filter(None, (self._query_cache(p, entry) for p in places)), None)
        return self._offers[entry.key]

    def _query_cache(self, place: str, entry: Entry) -> _Offer | None:
        if (data := self._mirrors.read(place, listing_name(entry), LARGEST_LISTING)) is None:
            return None
        reason: str | None = "it is not signed"
        try:
            for statement in read_listing(data):
                reason = statement.why_untrusted(self._settings.trusted_keys)
                if f"{statement.key}-{statement.name}" != entry.folder.name:
                    reason = "it is another build's"
                if reason is None:
                    return _Offer(place, statement)
        except ValueError as error:
            reason = str(error)
        self._refuse(entry, place, str(reason))
        return None

    def _refuse(self, entry: Entry, place: str, reason: str) -> None:
        self._refused.add((place, entry.key))
        self._reporter.warn(f"refused {entry.name} from the cache {redacted(place)}: {reason}")


def _fetch(offer: _Offer, context: Context) -> Path:
    statement = offer.statement
    url = offer.place + RESULTS + statement.sha256
    name = f"the result of {statement.name}"
    return Download(name=name, sha256=statement.sha256, size=statement.size, mirrors=lambda: [url]).fetch(
        context
    )
