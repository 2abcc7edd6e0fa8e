"""Remember which downloads a Bazel build needs, because only running Bazel from scratch can find that out."""

import json
from collections.abc import Iterable

from tfrecipe.digest import Sha256
from tfrecipe.files import write_atomically
from tfrecipe.store.store import Store

_FOLDER = ("cache", "bazel-needs")


def remember_needed(key: str, downloads: Iterable[str], store: Store) -> None:
    """Save the hashes of the downloads that the build with this key needs."""
    write_atomically(store.folder(*_FOLDER) / key, json.dumps(sorted(downloads)).encode())


def needed_downloads(key: str, store: Store) -> list[Sha256] | None:
    """Return the hashes saved for this key, or None if there is no readable record."""
    try:
        return [Sha256(sha256) for sha256 in json.loads(store.place(*_FOLDER, key).read_bytes())]
    except (OSError, ValueError):
        return None
