"""Defines the conda channels that a recipe names beside conda-forge, and checks their use."""

import re
from collections.abc import Iterable, Iterator, Mapping

import attrs

from tfrecipe.schema.document import KeyPath, ValidationIssue
from tfrecipe.schema.types import Name, Url
from tfrecipe.text import suggestion

CONDA_FORGE = "conda-forge"
# A spec names its channel as `NAME::package`, `NAME/linux-64::package` or `package[channel=NAME]`.
_PREFIX = re.compile(r"\s*(?P<channel>[^\s\[]+?)(/(?P<subdir>linux-64|noarch))?/?::")
_BRACKET = re.compile(r"""(?<=[\[,])\s*channel\s*=\s*["']?(?P<channel>[^"',\]\s]+)["']?\s*,?""")


@attrs.frozen(kw_only=True)
class Channel:
    """Names a conda channel. It is searched before conda-forge, or with `fallback` after it."""

    url: Url
    fallback: bool = False

    @property
    def base(self) -> Url:
        """The channel's URL with one closing slash."""
        return Url(self.url.rstrip("/") + "/")


def split_channel(spec: str) -> tuple[str | None, str]:
    """Split a conda spec into the channel that it names, if any, and the rest."""
    channel = None
    if found := _PREFIX.match(spec):
        channel, spec = found["channel"], spec[found.end() :]
    elif found := _BRACKET.search(spec):
        channel = found["channel"]
        spec = re.sub(r",\s*\]", "]", spec[: found.start()] + spec[found.end() :]).replace("[]", "")
    return None if channel == "*" else channel, spec.strip()


def check_channels(channels: Mapping[Name, Channel]) -> Iterator[ValidationIssue]:
    """Yield an issue for each channel that cannot be written into a lock."""
    for name, channel in channels.items():
        if name == CONDA_FORGE:
            yield ValidationIssue(("channels", name), "this is built in; for a mirror, set `conda_url`")
        elif re.search(r"://[^/]+(/.*)?/t/|[?#]", channel.url):
            message = "the URL holds a token, which would end up in the lock; add it with a `rewrite` setting"
            yield ValidationIssue(("channels", name), message)


def check_channel_names(
    key: KeyPath, specs: Iterable[str], channels: Mapping[Name, Channel]
) -> Iterator[ValidationIssue]:
    """Yield an issue for each spec that names a channel which the recipe lacks."""
    known = [CONDA_FORGE, *channels]
    for index, spec in enumerate(specs):
        name, _ = split_channel(spec)
        if name and "://" in name:
            yield ValidationIssue((*key, index), "give this URL a name in [channels], and use the name here")
        elif name and name not in known:
            advice = "give its `url` in [channels], or name no channel"
            yield ValidationIssue((*key, index), f"no channel '{name}': {advice}{suggestion(name, known)}")
