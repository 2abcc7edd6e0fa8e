"""Pinned sources and patches. `identity` is the part of a pin that enters keys: content, never location."""

from typing import ClassVar, get_args

import attrs

from tfrecipe.digest import Sha256
from tfrecipe.schema.converter import register_kinds
from tfrecipe.schema.types import (
    FileName,
    GitLocation,
    GitRevision,
    ImageName,
    InnerPath,
    PypiSpec,
    RepositoryName,
    Url,
)

_ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst", ".zip")


@attrs.frozen(kw_only=True)
class FilePin:
    """One file. With no `sha256` it is pending, and `pending` says why."""

    filename: FileName
    sha256: Sha256 | None = None
    size: int | None = None
    unpack: bool = True
    pending: str | None = None

    @property
    def must_be_archive(self) -> bool:
        return self.unpack and self.filename.lower().endswith(_ARCHIVE_SUFFIXES)

    def identity(self) -> dict[str, object]:
        # An archive's name leaves no trace in what it unpacks to, so mirrors may call it what they like.
        if self.must_be_archive:
            return {"archive": self.sha256}
        return {"file": self.sha256, "name": self.filename, "unpack": self.unpack}


@attrs.frozen(kw_only=True)
class UrlPin(FilePin):
    kind: ClassVar[str] = "url"

    urls: tuple[Url, ...]
    manual: str | None = None


@attrs.frozen(kw_only=True)
class LocalFilePin(FilePin):
    kind: ClassVar[str] = "file"

    path: str


@attrs.frozen(kw_only=True)
class SdistPin(FilePin):
    kind: ClassVar[str] = "sdist"

    project: FileName
    # What a recipe asked for, where the sdist is a component's own source.
    spec: PypiSpec | None = None


@attrs.frozen(kw_only=True)
class FolderPin:
    kind: ClassVar[str] = "folder"

    path: str
    tree: Sha256
    exclude: tuple[str, ...] = ()

    def identity(self) -> dict[str, object]:
        return {"tree": self.tree}


@attrs.frozen(kw_only=True)
class GitPin:
    kind: ClassVar[str] = "git"

    url: GitLocation
    rev: GitRevision
    commit: GitRevision | None = None
    tree: Sha256 | None = None
    submodules: bool = False
    pending: str | None = None

    def identity(self) -> dict[str, object]:
        return {"tree": self.tree}


@attrs.frozen(kw_only=True)
class CondaFile:
    subdir: FileName
    filename: FileName = attrs.field()
    sha256: Sha256
    size: int | None = None
    python: bool = False

    @filename.validator
    def _check(self, _: object, filename: str) -> None:
        if filename.count("-") < 2 or not filename.endswith((".conda", ".tar.bz2")):
            raise ValueError(f"{filename!r} is not the file name of a conda package")

    @property
    def parts(self) -> list[str]:
        """Name, version and build."""
        return self.filename.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)

    @property
    def name(self) -> str:
        return self.parts[0]

    @property
    def version(self) -> str:
        return self.parts[1]


@attrs.frozen(kw_only=True)
class CondaPin:
    kind: ClassVar[str] = "conda"

    layout: int
    files: tuple[CondaFile, ...]

    def versions(self) -> dict[str, str]:
        return {file.name: file.version for file in self.files}

    def identity(self) -> dict[str, object]:
        return {"conda": sorted(file.sha256 for file in self.files), "layout": self.layout}


@attrs.frozen(kw_only=True)
class PypiFile:
    """A wheel or an sdist. The last two fields say what building an sdist takes."""

    project: FileName
    version: str
    filename: FileName
    sha256: Sha256
    size: int | None = None
    build_requires: tuple[PypiSpec, ...] = ()
    compiled: bool = False

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")


@attrs.frozen(kw_only=True)
class PypiPin:
    """A closure of PyPI files, less the projects that the components in `supplied_by` bring."""

    kind: ClassVar[str] = "pypi"

    python: FileName
    files: tuple[PypiFile, ...]
    supplied_by: tuple[str, ...] = ()

    def identity(self) -> dict[str, object]:
        return {"pypi": sorted(file.sha256 for file in self.files), "python": self.python}


@attrs.frozen(kw_only=True)
class HostPin:
    """Probed when realizing, so what is found joins the key only then."""

    kind: ClassVar[str] = "host"

    prefix: str | None = None
    wanted: str | None = None

    def identity(self) -> dict[str, object]:
        return {"host": True}


@attrs.frozen(kw_only=True)
class ImagePin:
    """The digest pins the manifest, and the manifest pins the layers."""

    kind: ClassVar[str] = "image"

    image: ImageName
    sha256: Sha256 | None = None
    size: int | None = None
    pending: str | None = None

    def identity(self) -> dict[str, object]:
        return {"image": self.sha256}


Pin = ImagePin | UrlPin | LocalFilePin | SdistPin | FolderPin | GitPin | CondaPin | PypiPin | HostPin

register_kinds(Pin, {cls.kind: cls for cls in get_args(Pin)})


@attrs.frozen(kw_only=True)
class PatchPin:
    path: str | None = None
    urls: tuple[Url, ...] = ()
    sha256: Sha256 | None = None
    strip: int = 1
    fuzz: int = 0
    external: RepositoryName | None = None
    pending: str | None = None

    @property
    def name(self) -> str:
        return (self.path or "".join(self.urls[:1])).rsplit("/", 1)[-1]

    def identity(self) -> dict[str, object]:
        identity: dict[str, object] = {"sha256": self.sha256, "strip": self.strip, "fuzz": self.fuzz}
        return identity | ({"external": self.external} if self.external else {})


@attrs.frozen(kw_only=True)
class ExternalPin:
    """What the recipe adds to one of Bazel's downloads, or the hash that its declaration lacks.

    `unreachable` marks one that has no hash and could not be fetched. Only a build that needs it fails.
    """

    urls: tuple[Url, ...] = ()
    sha256: Sha256 | None = None
    # The declaration's own URLs, where the hash was taken on first use.
    declared: tuple[str, ...] = ()
    unreachable: bool = False
    # A commit, folder or local file that takes the download's place.
    source: Pin | None = None
    strip_prefix: InnerPath | None = None
    add_prefix: InnerPath | None = None

    @property
    def replaces(self) -> bool:
        """Say whether the recipe chose other bytes, as opposed to mirrors or a hash taken on first use."""
        return bool(self.source or (self.sha256 and not self.declared))

    def identity(self) -> object:
        """Return what enters the key. A lone hash stays bare, as in the keys of earlier locks."""
        content = self.source.identity() if self.source else self.sha256
        if self.strip_prefix or self.add_prefix:
            return {"content": content, "strip_prefix": self.strip_prefix, "add_prefix": self.add_prefix}
        return content
