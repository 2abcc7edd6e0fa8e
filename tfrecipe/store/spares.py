"""Let `gc` take its locks where no file can be created, as when the inodes or a file quota have run out.

A lease and a lock's ticket are files. Renaming a file needs no inode, so each user keeps a few spare ones in
locks/. Freeing an inode first would not do: someone else may take it, and a user over quota gets none back.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tfrecipe.store.permissions import READABLE, user_id

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
# One lease, and a ticket for each of the two locks that `gc` holds.
_COUNT = 3


class SpareFiles:
    """Keeps this user's spare files in a store, and puts them in the place of files that cannot be made."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._places = [home / "locks" / f"spare-{user_id()}-{number}" for number in range(_COUNT)]
        self._lent = 0

    def stock(self) -> None:
        """Create the spare files that are missing, if there is room."""
        with suppress(OSError):
            for place in self._places:
                os.close(os.open(place, os.O_WRONLY | os.O_CREAT, READABLE))

    def lend(self, path: str) -> bool:
        """Move a spare file to `path`, empty and dated now. Return whether there was one."""
        for spare in self._candidates():
            with suppress(OSError):
                if spare.lstat().st_uid == user_id():
                    os.truncate(spare, 0)
                    os.utime(spare)
                    spare.rename(path)
                    self._lent += 1
                    return True
        return False

    def take_back(self, path: str) -> bool:
        """Keep a file that is no longer needed, if a spare has been lent. Return whether it was kept."""
        for place in self._places if self._lent else ():
            if not place.exists():
                with suppress(OSError):
                    os.rename(path, place)
                    self._lent -= 1
                    return True
        return False

    def _candidates(self) -> Iterator[Path]:
        yield from self._places
        # A store from an older release has no spares. These files only save time, and may go at any moment.
        yield from self._home.glob(f"cache/stamps-{user_id()}/*")
        yield from self._home.glob("entries/[!.]*/outline")


def open_new(path: str, spares: SpareFiles | None) -> int:
    """Create an empty file and open it for appending. If there is no room for one, use one of `spares`."""
    try:
        return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, READABLE)
    except OSError as error:
        if error.errno not in NO_ROOM or not (spares and spares.lend(path)):
            raise
    return os.open(path, os.O_WRONLY | os.O_APPEND)


def remove(path: str, spares: SpareFiles | None) -> None:
    """Remove a file that `open_new` gave, or return it to `spares`."""
    if not (spares and spares.take_back(path)):
        os.unlink(path)
