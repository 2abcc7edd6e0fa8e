"""Look up the catalog's records of Bazel's downloads: which ones a source declares, and what became of them.

None of this enters a lock or a key. A mirror is used unasked, because the declared hash still decides.
A replacement has other bytes, so it is only ever proposed.
"""

from functools import cache

import attrs

from tfrecipe.catalog import read_data
from tfrecipe.digest import Sha256
from tfrecipe.lockfile.pins import FilePin, GitPin, Pin
from tfrecipe.schema.converter import converter

_SHORTEST_COMMIT = 7


@attrs.frozen(kw_only=True)
class KnownSource:
    """Identifies a source tree whose declarations are listed in the data file `externals/NAME.toml`."""

    name: str
    archives: tuple[Sha256, ...] = ()
    commit: str | None = None
    # Other spellings of the commit, for a lock that could not resolve them yet.
    revs: tuple[str, ...] = ()
    evidence: str
    # The build whose requests gave each download's `needed`.
    observed_build: str | None = None

    def matches(self, pin: Pin | None) -> bool:
        """Tell whether a pin names this source, by its commit or by an archive's hash."""
        if isinstance(pin, GitPin) and self.commit:
            rev = pin.commit or pin.rev
            return rev in self.revs or (len(rev) >= _SHORTEST_COMMIT and self.commit.startswith(rev))
        return isinstance(pin, FilePin) and pin.sha256 in self.archives


@attrs.frozen(kw_only=True)
class KnownDownload:
    """Describes a file that a source declares. `filename` stands in for URLs that the catalog leaves out."""

    name: str
    urls: tuple[str, ...] = ()
    filename: str = ""
    sha256: Sha256 | None = None
    needed: bool | None = None


@attrs.frozen(kw_only=True)
class Origin:
    """Says where a declared file, known by its hash, can be downloaded today."""

    sha256: Sha256
    filename: str
    # What is wrong with its declared URLs.
    trouble: str | None = None
    # Other places for the very same bytes: URLs, and a project on the configured index.
    mirrors: tuple[str, ...] = ()
    pypi: str | None = None
    # The keys of an `externals` entry that gives the same code in other bytes.
    replacement: dict[str, str] = attrs.Factory(dict)
    evidence: str


def known_source(pin: Pin | None) -> KnownSource | None:
    """Return the catalog's record of the source that a pin names, or None."""
    return next((source for source in known_sources() if source.matches(pin)), None)


@cache
def known_sources() -> tuple[KnownSource, ...]:
    """Load the list of sources whose declarations are on record."""
    return tuple(converter.structure(row, KnownSource) for row in read_data("externals/sources")["source"])


@cache
def known_downloads(source: KnownSource) -> tuple[KnownDownload, ...]:
    """Load the downloads that a known source declares."""
    rows = read_data(f"externals/{source.name}")["downloads"]
    return tuple(converter.structure(row, KnownDownload) for row in rows)


@cache
def origins() -> dict[Sha256 | None, Origin]:
    """Load the records of where declared files can be downloaded today, keyed by sha256."""
    rows = [converter.structure(row, Origin) for row in read_data("externals/origins")["origin"]]
    return {origin.sha256: origin for origin in rows}
