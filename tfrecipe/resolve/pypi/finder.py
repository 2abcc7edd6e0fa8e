"""The files of a PyPI project that suit the recipe's Python, and what each of them requires."""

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
# Below this, one download is quicker than the requests for its parts, and is needed later anyway.
_SMALL_WHEEL = 2 << 20


@attrs.frozen
class Release:
    project: str
    version: Version
    file: IndexFile

    @property
    def is_wheel(self) -> bool:
        return self.file.filename.endswith(".whl")


@attrs.frozen(kw_only=True)
class DistMetadata:
    """`requires` is None for an sdist that tells only by being run."""

    sha256: Sha256
    size: int | None = None
    requires: tuple[str, ...] | None = None
    requires_python: str = ""
    build_requires: tuple[str, ...] = ()
    compiled: bool = False


def _cache(sha256: str, store: Store) -> Path:
    return store.folder("cache", "pypi-facts") / sha256


def recalled_facts(sha256: str | None, store: Store) -> DistMetadata | None:
    with suppress(OSError, ValueError, ExceptionGroup):
        if sha256:
            return converter.structure(json.loads(_cache(sha256, store).read_bytes()), DistMetadata)
    return None


class PackageFinder:
    def __init__(self, python: TargetPython, context: Context) -> None:
        self.python = python
        self.context = context
        self._releases: dict[str, list[Release]] = {}
        self._facts: dict[str, DistMetadata] = {}

    def of(self, project: str) -> list[Release]:
        """Best first: wheels before sdists, since they need no compiler, then newest, then best fitting."""
        if project not in self._releases:
            ranked = [
                row for file in self.context.index.files(project) for row in self._ranked(project, file)
            ]
            self._releases[project] = [
                release for _, release in sorted(ranked, key=lambda row: row[0], reverse=True)
            ]
        return self._releases[project]

    def _ranked(self, project: str, file: IndexFile) -> Iterator[tuple[tuple[object, ...], Release]]:
        """Nothing for a file that is not this project's, or not for this Python."""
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
        return _allows(requires_python or "", self.python.release)

    def facts(self, release: Release) -> DistMetadata:
        file = release.file
        if file.filename not in self._facts:
            self._facts[file.filename] = recalled_facts(file.sha256, self.context.store) or self._read(
                release
            )
        return self._facts[file.filename]

    def _read(self, release: Release) -> DistMetadata:
        file = release.file
        if release.is_wheel:
            metadata, sha256, size = self._remote_metadata(file), file.sha256, file.size
            if not metadata or not sha256:
                path = self._download(file)
                metadata, sha256, size = wheel_metadata(path, file.filename), path.name, path.stat().st_size
            facts = DistMetadata(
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
            facts = DistMetadata(
                sha256=Sha256(path.name),
                size=path.stat().st_size,
                requires=declared.requires,
                build_requires=declared.build_requires or (),
                compiled=declared.compiled,
            )
        write_atomically(_cache(facts.sha256, self.context.store), json.dumps(unstructure(facts)).encode())
        return facts

    def _remote_metadata(self, file: IndexFile) -> Metadata | None:
        """Only with the size known, so that a lock is the same whichever way its facts were read."""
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
