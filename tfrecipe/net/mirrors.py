"""Look for files in a site's own mirrors and caches. Their addresses never enter a lock or a key."""

import os
import threading
from collections.abc import Iterator

from tfrecipe.digest import Sha256
from tfrecipe.errors import redacted
from tfrecipe.net.http import HttpClient, TransferError, local_path

# Where a cache keeps its downloads, which makes every cache a by-hash mirror.
DOWNLOADS = "downloads/"
_TIMEOUT = 6.0
# A bucket that may not be listed answers 403 for a missing file.
_ABSENT = (403, 404, 410)
_NO_HEAD = (405, 501)


class Mirrors:
    """Reads from by-hash mirrors and caches.

    They only save work, so a mirror that fails is skipped for the rest of the run.
    """

    def __init__(self, network: HttpClient) -> None:
        self._network = network
        self._failed: set[str] = set()
        self._failed_lock = threading.Lock()

    def holding(self, sha256: Sha256) -> Iterator[str]:
        """Yield the file's URL at each mirror or cache that has it."""
        settings = self._network.settings
        for places, folder in ((settings.hash_mirrors, ""), (settings.caches, DOWNLOADS)):
            for place in places:
                if self.read(place, folder + sha256, 0) is not None:
                    yield place + folder + sha256

    def read(self, place: str, name: str, most: int) -> bytes | None:
        """Return up to `most` bytes from the start of a file, or None if the mirror does not supply it."""
        if place in self._failed:
            return None
        try:
            path = local_path(self._network.settings.rewritten(place))
            return _from_folder(path, name, most) if path else self._from_server(place + name, most)
        except (TransferError, OSError) as error:
            with self._failed_lock:
                if place not in self._failed:
                    self._failed.add(place)
                    self._network.reporter.warn(f"going on without {redacted(place)}: {error}")
            return None

    def _from_server(self, url: str, most: int) -> bytes | None:
        settings, start = self._network.settings, b""
        if settings.offline:
            return None
        try:
            timeout = min(_TIMEOUT, settings.timeout)
            with self._network.open(url, None, "GET" if most else "HEAD", timeout) as response:
                for chunk in response.iter_bytes():
                    if len(start := start + chunk) >= most:
                        break
        except TransferError as error:
            if error.status in _ABSENT:
                return None
            if most or error.status not in _NO_HEAD:
                raise
        return start[:most]


def _from_folder(folder: str, name: str, most: int) -> bytes | None:
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return file.read(most)
    except FileNotFoundError:
        if not os.path.isdir(folder):
            raise TransferError("there is no such folder") from None
        return None
