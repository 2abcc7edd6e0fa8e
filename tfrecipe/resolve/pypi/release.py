"""Identifies the files on an index by their project and version."""

import re
from collections.abc import Iterable
from contextlib import suppress

import attrs
from packaging.tags import Tag
from packaging.utils import BuildTag, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from tfrecipe.net.index_pages import IndexFile
from tfrecipe.sources.pypi_indexes import SearchedIndex

# From the most to the least preferred.
SDIST_SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip")
_PLAIN_SDIST = re.compile(r"-(\d{1,20}(?:\.\d{1,20})*)\.tar\.gz", re.ASCII)


@attrs.frozen(cache_hash=True)
class Release:
    """Identifies one wheel or sdist of a project's version on an index."""

    project: str
    version: Version
    file: IndexFile
    source: SearchedIndex = attrs.field(eq=False)
    # What else a wheel's name states. An sdist has no tags.
    build: BuildTag = attrs.field(default=(), eq=False)
    tags: frozenset[Tag] = attrs.field(default=frozenset(), eq=False)

    @classmethod
    def of(cls, project: str, file: IndexFile, source: SearchedIndex) -> "Release | None":
        """Return the release that a file's name states, or None if it names no version of the project."""
        filename = file.filename
        if "/" in filename:
            return None
        if filename.endswith(".whl"):
            with suppress(ValueError):
                name, version, build, tags = parse_wheel_filename(filename)
                return cls(project, version, file, source, build, tags) if name == project else None
        # Nearly every name is spelt so, and the general way is several times slower.
        if filename.startswith(project) and (plain := _PLAIN_SDIST.fullmatch(filename, len(project))):
            return cls(project, Version(plain[1]), file, source)
        for stem in (filename.removesuffix(s) for s in SDIST_SUFFIXES if filename.endswith(s)):
            # An old version may hold a hyphen, as a name may: "python-thing-1.0-beta".
            for hyphen in re.finditer("-", stem):
                with suppress(ValueError):
                    if canonicalize_name(stem[: hyphen.start()]) == project:
                        return cls(project, Version(stem[hyphen.end() :]), file, source)
        return None

    @property
    def is_wheel(self) -> bool:
        """Whether the file is a wheel, and not an sdist."""
        return self.file.filename.endswith(".whl")

    def __str__(self) -> str:
        return f"{self.project} {self.version}"


def format_versions(releases: Iterable[Release], most: int = 8) -> str:
    """List the versions of some releases for a message, or give their range if there are over `most`."""
    versions = sorted({release.version for release in releases}, reverse=True)
    if len(versions) > most:
        return f"{versions[-1]} to {versions[0]} ({len(versions)} releases)"
    return ", ".join(map(str, versions))
