"""Fetch wheels and sdists from PyPI, and install or unpack them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import methodcaller

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_sdist_filename
from packaging.version import Version

from tfrecipe.digest import Sha256
from tfrecipe.errors import ConflictError, FetchError
from tfrecipe.lockfile.pins import IndexPin, Pin, PypiPin, SdistPin
from tfrecipe.net.index_pages import IndexFile
from tfrecipe.prefix.overlay import overlay
from tfrecipe.prefix.wheels import installed_wheel, installed_wheels_of
from tfrecipe.recipe.model import Component
from tfrecipe.schema.types import FileName
from tfrecipe.sources.base import Context, Fetchable, PinOptions, Preparation, SourceKind, UnpackTarget
from tfrecipe.sources.download import Download, fetch_and_trust
from tfrecipe.sources.pypi_indexes import IndexSearch, locked_index
from tfrecipe.sources.url import lay_out_file
from tfrecipe.text import format_list


class PypiSource(SourceKind[PypiPin]):
    """Installs a set of pinned PyPI packages. Each sdist is built by a node that this node needs."""

    def inputs(self, pin: PypiPin, context: Context) -> Sequence[Fetchable]:
        """List a download for each wheel. The sdists are inputs of their own nodes."""
        return [
            pypi_download(f.project, f.filename, f.sha256, f.size, context, f.index)
            for f in pin.files
            if f.is_wheel
        ]

    def preparations(self, pin: PypiPin) -> Mapping[str, Preparation]:
        """Map each wheel's hash to the work of installing it into its own entry, the largest first."""
        return {
            file.sha256: methodcaller("install", file.filename, file.sha256, pin.python)
            for file in sorted(pin.files, key=lambda file: -(file.size or 0))
            if file.is_wheel
        }

    def unpack(self, pin: PypiPin, placement: UnpackTarget, context: Context) -> None:
        """Merge the installed wheels, both downloaded and built from sdists, into one prefix."""
        store = context.store
        for file in pin.files:
            if file.is_wheel:
                download = store.download(file.sha256)
                installed = installed_wheel(download, file.filename, file.sha256, pin.python, store)
                overlay(installed, placement.staging)
        for need in placement.node.needs:
            for wheel in installed_wheels_of(placement.needs[need], pin.python, store):
                overlay(wheel, placement.staging)


class SdistSource(SourceKind[SdistPin]):
    """Supplies an sdist as a source tree."""

    def inputs(self, pin: SdistPin, context: Context) -> Sequence[Fetchable]:
        """List the sdist's download from the index."""
        assert pin.sha256
        return [pypi_download(pin.project, pin.filename, pin.sha256, pin.size, context, pin.index)]

    def unpack(self, pin: SdistPin, placement: UnpackTarget, context: Context) -> None:
        """Extract the sdist's archive, without building it."""
        lay_out_file(pin, placement.staging.path, context)


def pin_sdist(component: Component, previous: Pin | None, pinning: PinOptions) -> SdistPin:
    """Pin the newest sdist that meets the requirement, keeping the previous pin while that is unchanged."""
    assert component.sdist
    context, requirement = pinning.context, Requirement(component.sdist)
    project, search = canonicalize_name(requirement.name), IndexSearch(component.pypi_options, context)
    allowed = [searched.pin for searched in search.order_for(project)]
    if isinstance(previous, SdistPin) and previous.spec == component.sdist and previous.index in allowed:
        return previous
    pinning.raise_if_check_only(f"the sdist of {component.sdist} is not pinned yet")
    offered: set[Version] = set()
    for searched, listed in search.find(project):
        files = {}
        # Of two files of one version, the later replaces the earlier, so yanked files come first.
        for file in sorted(listed, key=lambda file: not file.yanked):
            with suppress(ValueError):
                if not file.yanked or is_exact(requirement.specifier):
                    files[parse_sdist_filename(file.filename)[1]] = file
        offered.update(files)
        if version := max(requirement.specifier.filter(files), default=None):
            file = files[version]
            warn_if_yanked(file, context)
            return SdistPin(
                project=FileName(project),
                filename=FileName(file.filename),
                sha256=Sha256(file.sha256 or fetch_and_trust(file.filename, [file.url], context).name),
                size=file.size,
                spec=component.sdist,
                index=searched.pin,
            )
    versions = format_list(map(str, sorted(offered, reverse=True))) or "none"
    message = f"the index has no sdist for {requirement}; it has {versions}"
    raise ConflictError("pypi-conflict", message, "Correct `sdist`.")


def warn_if_yanked(file: IndexFile, context: Context) -> None:
    """Warn that a file which is being locked was yanked, as PEP 592 asks."""
    if file.yanked:
        reason = f": {file.yank_reason[:200]!r}" if file.yank_reason else ""
        context.reporter.warn(f"{file.filename} is locked although it was yanked{reason}")


def is_exact(specifier: SpecifierSet) -> bool:
    """Tell whether a specifier names one version. Only such a specifier may select a yanked file."""
    return any(bound.operator in ("==", "===") and not bound.version.endswith("*") for bound in specifier)


def pypi_download(
    project: str,
    filename: str,
    sha256: Sha256,
    size: int | None,
    context: Context,
    index_pin: IndexPin | None = None,
) -> Download:
    """Describe the download of a file whose URL is looked up in the index when it is needed."""

    def mirrors() -> list[str]:
        # File URLs differ from index to index, and only the project's page lists them.
        index = locked_index(index_pin, context)
        if urls := [file.url for file in index.files(project, lambda name: name == filename)]:
            return urls
        message = f"cannot fetch {filename}: {index.label} does not list it"
        first = "Put the file back" if index_pin else "Use another `pypi_url`"
        raise FetchError("fetch-failed", message, f"{first}, or lock with --upgrade {project}.")

    return Download(name=filename, sha256=sha256, size=size, mirrors=mirrors)
