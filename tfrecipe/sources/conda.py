"""Fetch and install packages from conda channels."""

from collections.abc import Sequence
from functools import partial

from tfrecipe.config import Settings
from tfrecipe.lockfile.pins import CondaFile, CondaPin
from tfrecipe.prefix.conda import install_conda
from tfrecipe.prefix.toolchains import normalize_toolchain
from tfrecipe.sources.base import Context, Fetchable, SourceKind, UnpackTarget
from tfrecipe.sources.download import Download
from tfrecipe.store.placeholder import DEPS


class CondaSource(SourceKind[CondaPin]):
    """Turns a set of pinned conda packages into an installed prefix."""

    def inputs(self, pin: CondaPin, context: Context) -> Sequence[Fetchable]:
        """List a download for each package."""
        return [conda_download(file, context.settings) for file in pin.files]

    def unpack(self, pin: CondaPin, placement: UnpackTarget, context: Context) -> None:
        """Install the packages, and give a toolchain the layout that builds expect of its role."""
        install_conda(pin.files, placement.staging.path, f"{DEPS}/{placement.name}", context.store)
        normalize_toolchain(placement.staging.path, placement.node.role)


def channel_url(settings: Settings, channel: str | None = None) -> str:
    """Return the URL at which this machine reaches a lock's channel. None stands for conda-forge."""
    from rattler import Channel

    return settings.rewritten(channel or settings.conda_url or Channel("conda-forge").base_url)


def conda_download(file: CondaFile, settings: Settings) -> Download:
    """Describe the download of one package from the configured channel."""
    return Download(
        name=file.filename, sha256=file.sha256, size=file.size, mirrors=partial(_urls, file, settings)
    )


def _urls(file: CondaFile, settings: Settings) -> list[str]:
    return [f"{channel_url(settings, file.channel)}{file.subdir}/{file.filename}"]
