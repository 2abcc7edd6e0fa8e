"""Reads what a wheel or sdist on an index requires, with as little downloading as the index allows."""

import json
from contextlib import suppress
from pathlib import Path

import attrs

from tfrecipe.archive.unpack import unpack
from tfrecipe.digest import Sha256
from tfrecipe.net.http import TransferError, local_path
from tfrecipe.net.index_pages import IndexFile
from tfrecipe.once import Once
from tfrecipe.prefix.wheels import Metadata, wheel_metadata
from tfrecipe.resolve.pypi.lazy_wheel import HttpRangeFile, remote_size
from tfrecipe.resolve.pypi.release import Release
from tfrecipe.resolve.pypi.source_metadata import read_source_tree
from tfrecipe.schema.converter import converter, unstructure
from tfrecipe.sources.base import Context
from tfrecipe.sources.download import Download, fetch_and_trust
from tfrecipe.store.store import Store

# Below this size, one download is quicker than range requests, and the wheel is needed later anyway.
_SMALL_WHEEL = 2 << 20
_CACHE = ("cache", "pypi-facts")


@attrs.frozen(kw_only=True)
class DistMetadata:
    """Holds what locking needs to know of a wheel or sdist.

    `requires` is None for an sdist that reveals its requirements only when run. `sha256` is None for a file
    that was read remotely from an index that gives no hash.
    """

    sha256: Sha256 | None = None
    size: int | None = None
    requires: tuple[str, ...] | None = None
    requires_python: str = ""
    build_requires: tuple[str, ...] = ()
    compiled: bool = False


def cached_metadata(sha256: str | None, store: Store) -> DistMetadata | None:
    """Return the cached metadata of the file with this hash, or None if the cache has none."""
    with suppress(OSError, ValueError, ExceptionGroup):
        if sha256:
            return converter.structure(json.loads(store.place(*_CACHE, sha256).read_bytes()), DistMetadata)
    return None


class MetadataReader:
    """Reads each release's metadata once, for any number of threads."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._without_large_download = Once(self._read_cheaply)
        self._from_download = Once(self._read_download)

    def of(self, release: Release) -> DistMetadata:
        """Return a release's metadata, from the cache if possible, or else from the index or the file."""
        return self._without_large_download(release) or self._from_download(release)

    def if_cheap(self, release: Release) -> DistMetadata | None:
        """Return a release's metadata, or None if that would take an sdist or the whole of a large wheel."""
        return self._without_large_download(release)

    def sha256_of(self, release: Release) -> Sha256:
        """Return a file's hash. Where the index gives none, this downloads the file."""
        sha256 = self.of(release).sha256 or self._from_download(release).sha256
        assert sha256
        return sha256

    def _read_cheaply(self, release: Release) -> DistMetadata | None:
        file, network = release.file, self.context.network
        if (cached := cached_metadata(file.sha256, self.context.store)) or not release.is_wheel:
            return cached
        if local_path(file.url):
            return None
        # With the size known, a lock is the same whichever way the metadata was read.
        size = file.size or remote_size(file.url, network)
        if size and size < _SMALL_WHEEL:
            return self._from_download(release)
        if size and (metadata := self._remote_metadata(file, size)):
            return self._kept(_of_wheel(metadata, Sha256(file.sha256) if file.sha256 else None, size))
        return None

    def _remote_metadata(self, file: IndexFile, size: int) -> Metadata | None:
        network = self.context.network
        if file.has_metadata:
            with suppress(TransferError):
                path, mark, query = file.url.partition("?")
                # Some servers answer every path with a web page, which would read as "no requirements".
                if (metadata := Metadata.parse(network.get(f"{path}.metadata{mark}{query}").content)).name:
                    return metadata
        with suppress(TransferError):
            return wheel_metadata(HttpRangeFile.open(file.url, size, network), file.filename)
        return None

    def _read_download(self, release: Release) -> DistMetadata:
        file = release.file
        path = self._download(file)
        sha256, size = Sha256(path.name), path.stat().st_size
        if release.is_wheel:
            return self._kept(_of_wheel(wheel_metadata(path, file.filename), sha256, size))
        with self.context.store.scratch() as scratch:
            unpack(path, scratch / "tree", file.filename)
            (scratch / "tree").mkdir(exist_ok=True)
            declared = read_source_tree(scratch / "tree")
        dist = DistMetadata(
            sha256=sha256,
            size=size,
            requires=declared.requires,
            build_requires=declared.build_requires or (),
            compiled=declared.compiled,
        )
        return self._kept(dist)

    def _kept(self, dist: DistMetadata) -> DistMetadata:
        if dist.sha256:
            # A file that is cut short is no JSON, and counts as absent. So this needs no rename and no sync.
            (self.context.store.folder(*_CACHE) / dist.sha256).write_text(json.dumps(unstructure(dist)))
        return dist

    def _download(self, file: IndexFile) -> Path:
        if not file.sha256:
            return fetch_and_trust(file.filename, [file.url], self.context)
        download = Download(
            name=file.filename, sha256=Sha256(file.sha256), size=file.size, mirrors=lambda: [file.url]
        )
        return download.fetch(self.context)


def _of_wheel(metadata: Metadata, sha256: Sha256 | None, size: int) -> DistMetadata:
    return DistMetadata(
        sha256=sha256, size=size, requires=metadata.requires, requires_python=metadata.requires_python
    )
