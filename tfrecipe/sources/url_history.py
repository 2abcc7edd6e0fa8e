"""Detect a URL that was changed while its hash was not.

The store is keyed by hash, so it would otherwise serve the old file.
"""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

from tfrecipe.digest import Sha256, hash_value
from tfrecipe.store.store import Store

_FOLDER = ("cache", "origins")


def _release(url: str) -> str:
    """Hash a URL's file name and numbers, which a file's mirrors share and two versions do not."""
    parts = urlsplit(url)
    return hash_value([parts.path.rpartition("/")[2], re.findall(r"\d+", f"{parts.path}?{parts.query}")])[:16]


def _recalled(sha256: Sha256, store: Store) -> set[str]:
    try:
        return set((store.place(*_FOLDER) / sha256).read_text().split())
    except (OSError, ValueError):
        return set()


def remember(sha256: Sha256, urls: Iterable[str], store: Store) -> None:
    """Record that these URLs belong to the file with this hash."""
    releases = _recalled(sha256, store) | set(map(_release, urls))
    # The file is not synced, because losing it costs only this check.
    (store.folder(*_FOLDER) / sha256).write_text("\n".join(sorted(releases)))


def urls_to_recheck(urls: Sequence[str], sha256: Sha256, locked: Iterable[str], store: Store) -> list[str]:
    """Return the URLs that must be downloaded to confirm that they serve the file with this hash.

    `locked` holds the file's URLs in the previous lock.
    """
    known = set(map(_release, locked))
    if known.issuperset(map(_release, urls)):
        return []
    known |= _recalled(sha256, store)
    # If the first URL is known, any new URLs after it are only added mirrors.
    return (
        [url for url in urls if _release(url) not in known]
        if known and _release(urls[0]) not in known
        else []
    )
