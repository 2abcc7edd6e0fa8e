"""Finds the files of a PyPI project that suit the recipe's Python, and reads what each file requires."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import attrs
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version
from unearth.utils import fix_legacy_specifier

from tfrecipe.archive.unpack import unpack
from tfrecipe.digest import Sha256
from tfrecipe.files import write_atomically
from tfrecipe.net.http import TransferError, local_path
from tfrecipe.net.simple_index import IndexFile
from tfrecipe.prefix.python import TargetPython
from tfrecipe.prefix.wheels import Metadata, wheel_metadata
from tfrecipe.resolve.pypi.lazy_wheel import HttpRangeFile
from tfrecipe.resolve.pypi.source_metadata import read_source_tree
from tfrecipe.schema.converter import converter, unstructure
from tfrecipe.sources.base import Context
from tfrecipe.sources.download import Download, fetch_and_trust
from tfrecipe.store.store import Store

_SDIST_SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip")
# Below this size, one download is quicker than range requests, and the wheel is needed later anyway.
_SMALL_WHEEL = 2 << 20


@attrs.frozen
class Release:
    """Identifies one wheel or sdist of a project's version on the index."""

    project: str
    version: Version
    file: IndexFile

    @property
    def is_wheel(self) -> bool:
        """Whether the file is a wheel, and not an sdist."""
        return self.file.filename.endswith(".whl")


@attrs.frozen(kw_only=True)
class DistMetadata:
    """Holds what locking needs to know of a wheel or sdist.

    `requires` is None for an sdist that reveals its requirements only when run.
    """

    sha256: Sha256
    size: int | None = None
    requires: tuple[str, ...] | None = None
    requires_python: str = ""
    build_requires: tuple[str, ...] = ()
    compiled: bool = False


def _cache_path(sha256: str, store: Store) -> Path:
    return store.folder("cache", "pypi-facts") / sha256


def cached_metadata(sha256: str | None, store: Store) -> DistMetadata | None:
    """Return the cached metadata of the file with this hash, or None if the cache has none."""
    with suppress(OSError, ValueError, ExceptionGroup):
        if sha256:
            return converter.structure(json.loads(_cache_path(sha256, store).read_bytes()), DistMetadata)
    return None


class PackageFinder:
    """Lists a project's releases for one Python and reads their metadata, caching both."""

    def __init__(self, python: TargetPython, context: Context) -> None:
        self.python = python
        self.context = context
        self._releases: dict[str, list[Release]] = {}
        self._metadata: dict[str, DistMetadata] = {}

    def of(self, project: str) -> list[Release]:
        """List a project's releases, best first.

        Wheels come before sdists, since they need no compiler; then the newest version wins, then the
        best-fitting tag.
        """
        if project not in self._releases:
            ranked = [
                row for file in self.context.index.files(project) for row in self._ranked(project, file)
            ]
            self._releases[project] = [
                release for _, release in sorted(ranked, key=lambda row: row[0], reverse=True)
            ]
        return self._releases[project]

    def _ranked(self, project: str, file: IndexFile) -> Iterator[tuple[tuple[object, ...], Release]]:
        """Yield a file's sort key and release, or nothing if the file is for another project or Python."""
        filename = file.filename
        # Most of a large project's wheels are for other machines, and are slow to parse.
        is_foreign = filename.endswith(".whl") and not re.search(
            r"[-.](many)?linux\w*_x86_64|-any\.", filename
        )
        if is_foreign or "/" in filename or not self.suits_python(file.requires_python):
            return
        with suppress(ValueError):
            if filename.endswith(".whl"):
                name, version, build, tags = parse_wheel_filename(filename)
                rank = min(self.python.tag_ranks[tag] for tag in tags if tag in self.python.tag_ranks)
                if name == project:
                    yield (True, version, -rank, build, filename), Release(project, version, file)
            for rank, suffix in enumerate(_SDIST_SUFFIXES):
                stem, _, number = filename.removesuffix(suffix).rpartition("-")
                if filename.endswith(suffix) and canonicalize_name(stem) == project:
                    yield (
                        (False, Version(number), -rank, (), filename),
                        Release(project, Version(number), file),
                    )

    def suits_python(self, requires_python: str | None) -> bool:
        """Return whether a Requires-Python value admits the target Python. An invalid value does."""
        return _allows(requires_python or "", self.python.release)

    def metadata_of(self, release: Release) -> DistMetadata:
        """Return a release's metadata, from the cache if possible, or else from the index or the file."""
        file = release.file
        if file.filename not in self._metadata:
            self._metadata[file.filename] = cached_metadata(file.sha256, self.context.store) or self._read(
                release
            )
        return self._metadata[file.filename]

    def _read(self, release: Release) -> DistMetadata:
        file = release.file
        if release.is_wheel:
            metadata, sha256, size = self._remote_metadata(file), file.sha256, file.size
            if not metadata or not sha256:
                path = self._download(file)
                metadata, sha256, size = wheel_metadata(path, file.filename), path.name, path.stat().st_size
            dist = DistMetadata(
                sha256=Sha256(sha256),
                size=size,
                requires=metadata.requires,
                requires_python=metadata.requires_python,
            )
        else:
            path = self._download(file)
            with self.context.store.scratch() as scratch:
                unpack(path, scratch / "tree", file.filename)
                (scratch / "tree").mkdir(exist_ok=True)
                declared = read_source_tree(scratch / "tree")
            dist = DistMetadata(
                sha256=Sha256(path.name),
                size=path.stat().st_size,
                requires=declared.requires,
                build_requires=declared.build_requires or (),
                compiled=declared.compiled,
            )
        write_atomically(_cache_path(dist.sha256, self.context.store), json.dumps(unstructure(dist)).encode())
        return dist

    def _remote_metadata(self, file: IndexFile) -> Metadata | None:
        """Read a large wheel's metadata without downloading the wheel, or return None.

        The index must give the size, so that a lock is the same whichever way the metadata was read.
        """
        network = self.context.network
        if not file.sha256 or not file.size or file.size < _SMALL_WHEEL or local_path(file.url):
            return None
        if file.has_metadata:
            with suppress(TransferError):
                return Metadata.parse(network.get(f"{file.url}.metadata").content)
        with suppress(TransferError):
            return wheel_metadata(HttpRangeFile.open(file.url, file.size, network), file.filename)
        return None

    def _download(self, file: IndexFile) -> Path:
        if not file.sha256:
            return fetch_and_trust(file.filename, [file.url], self.context)
        download = Download(
            name=file.filename, sha256=Sha256(file.sha256), size=file.size, mirrors=lambda: [file.url]
        )
        return download.fetch(self.context)


@cache
def _allows(requires_python: str, release: tuple[int, ...]) -> bool:
    try:
        return SpecifierSet(fix_legacy_specifier(requires_python)).contains(".".join(map(str, release)))
    except InvalidSpecifier:
        return True
