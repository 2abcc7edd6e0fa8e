"""Finds the files of a PyPI project that suit the recipe's Python and options."""

import re
from collections.abc import Set

from packaging.version import Version

from tfrecipe.net.index_pages import IndexFile, NameFilter
from tfrecipe.once import Once
from tfrecipe.prefix.legacy_metadata import admits_python
from tfrecipe.prefix.python import TargetPython, file_filter
from tfrecipe.recipe.pypi_options import PypiOptions, closest_match
from tfrecipe.resolve.pypi.hashes import ListedHashes, refusing_line
from tfrecipe.resolve.pypi.metadata import MetadataReader
from tfrecipe.resolve.pypi.release import SDIST_SUFFIXES, Release
from tfrecipe.sources.base import Context
from tfrecipe.sources.pypi_indexes import IndexSearch


class PackageFinder:
    """Lists each project's releases for one Python, from the indexes that may supply it.

    Its methods may be called from several threads.
    """

    def __init__(
        self,
        python: TargetPython,
        options: PypiOptions,
        context: Context,
        metadata: MetadataReader,
        hashes: ListedHashes | None = None,
    ) -> None:
        self.python, self.options, self.context, self.metadata = python, options, context, metadata
        self._hashes = hashes or {}
        self._python_version = ".".join(map(str, python.release))
        self.search = IndexSearch(options, context)
        self._releases = Once(self._list)

    def of(self, project: str) -> list[Release]:
        """List a project's releases, best first.

        An earlier index comes first. In each, files that --hash rules out come last, after yanked files.
        Files that need no compiler come before the others; then the newest version wins, then the
        best-fitting tag.
        """
        return self._releases(project)

    def named(self, project: str, filename: str) -> list[Release]:
        """List the releases in `of` that have this file name, without the work of reading all the others."""
        return self._list(project, filename.__eq__)

    def _list(self, project: str, wanted: NameFilter | None = None) -> list[Release]:
        releases = []
        for searched, files in self.search.find(
            project, wanted or file_filter(self.python.minor, self.python.glibc)
        ):
            found = [
                release
                for file in files
                if self.suits_python(file.requires_python)
                if (release := Release.of(project, file, searched))
            ]
            pure = _pure_versions(found)
            ranked = [(rank, release) for release in found if (rank := self._rank(release, pure))]
            releases += [release for _, release in sorted(ranked, key=lambda row: row[0], reverse=True)]
        if self.options.no_binary or self.options.only_binary:
            return [release for release in releases if not self.forbidding_option(release)]
        return releases

    def _rank(self, release: Release, pure: Set[Version]) -> tuple[object, ...] | None:
        """Return a release's sort key, or None for a wheel that the target cannot install."""
        filename = release.file.filename
        if is_wheel := release.is_wheel:
            ranks = [rank for rank in map(self.python.tag_ranks.get, release.tags) if rank is not None]
        else:
            ranks = [rank for rank, suffix in enumerate(SDIST_SUFFIXES) if filename.endswith(suffix)]
        if not ranks:
            return None
        is_listed = not refusing_line(self._hashes, release.project, release.file.sha256)
        return (
            is_listed,
            not release.file.yanked,
            is_wheel or release.version in pure,
            release.version,
            -min(ranks),
            release.build,
            filename,
        )

    def forbidding_option(self, release: Release) -> str | None:
        """Return "no_binary" or "only_binary" if that option rules a file out. The closer pattern decides."""
        no_binary = closest_match(release.project, self.options.no_binary)
        only_binary = closest_match(release.project, self.options.only_binary)
        if release.is_wheel:
            return "no_binary" if no_binary > only_binary else None
        return "only_binary" if only_binary >= max(no_binary, 0) else None

    def suits_python(self, requires_python: str | None) -> bool:
        """Return whether a Requires-Python value admits the target Python. An invalid value does."""
        return not requires_python or admits_python(requires_python, self._python_version)


def _pure_versions(fitting: list[Release]) -> set[Version]:
    """Select the versions that have no wheel at all, if the project's wheels are pure Python.

    Many such projects gave up wheels for years. A version whose wheels are for other Pythons is not for ours.
    """
    wheels = [release for release in fitting if release.is_wheel]
    if not wheels or not all(_is_pure(wheel.file) for wheel in wheels):
        return set()
    built = {wheel.version for wheel in wheels}
    oldest = min(built)
    if not (bare := {release.version for release in fitting if release.version > oldest} - built):
        return set()
    project, source = wheels[0].project, wheels[0].source
    others = [file for file in source.index.files(project) if file.filename.endswith(".whl")]
    if not all(map(_is_pure, others)):
        return set()
    seen = {wheel.file.filename for wheel in wheels}
    unfit = (Release.of(project, file, source) for file in others if file.filename not in seen)
    return bare - {release.version for release in unfit if release}


def _is_pure(wheel: IndexFile) -> bool:
    return wheel.filename.endswith("-none-any.whl")


def is_for_linux(wheel: IndexFile) -> bool:
    """Return whether a wheel's name allows Linux on x86-64, for some Python and glibc."""
    return bool(re.search(r"[-.](many)?linux\w*_x86_64|-any\.", wheel.filename))
