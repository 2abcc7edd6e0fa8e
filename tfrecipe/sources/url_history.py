"""Notices a URL that was changed while its hash was not. A store keyed by hash would serve the old file."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

from tfrecipe.digest import Sha256, hash_value
from tfrecipe.store.store import Store

_FOLDER = ("cache", "origins")


def _release(url: str) -> str:
    """What mirrors of a file share, and two versions do not: its name, and the numbers around it."""
    parts = urlsplit(url)
    return hash_value([parts.path.rpartition("/")[2], re.findall(r"\d+", f"{parts.path}?{parts.query}")])[:16]


def _recalled(sha256: Sha256, store: Store) -> set[str]:
    try:
        return set((store.place(*_FOLDER) / sha256).read_text().split())
    except (OSError, ValueError):
        return set()


def remember(sha256: Sha256, urls: Iterable[str], store: Store) -> None:
    releases = _recalled(sha256, store) | set(map(_release, urls))
    # Not synced: one that is lost costs only this check.
    (store.folder(*_FOLDER) / sha256).write_text("\n".join(sorted(releases)))


def urls_to_recheck(urls: Sequence[str], sha256: Sha256, locked: Iterable[str], store: Store) -> list[str]:
    """The URLs to ask whether they give this file. `locked` are those that the last lock had for it."""
    vouched = set(map(_release, locked))
    if vouched.issuperset(map(_release, urls)):
        return []
    vouched |= _recalled(sha256, store)
    # Where the first is as it was, the others are mirrors that were added.
    return (
        [url for url in urls if _release(url) not in vouched]
        if vouched and _release(urls[0]) not in vouched
        else []
    )
