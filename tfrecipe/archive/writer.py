"""Write an archive's members below one folder, and nowhere else."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from tfrecipe.archive.errors import UnsafePathError, check_entries
from tfrecipe.archive.paths import followed_by, link_target_at, parts_of
from tfrecipe.files import CHUNK, share_file

LONGEST_LINK = 4095
# With O_EXCL, a link in the file's place is not followed.
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def check_link(name: str, target: str) -> None:
    """Raise `UnsafePathError` if a link's target is empty, is too long or contains NUL."""
    if "\0" in target or not 0 < len(os.fsencode(target)) <= LONGEST_LINK:
        raise UnsafePathError(f"the link {name} has a target that no link can have")


def write_all(descriptor: int, block: bytes | memoryview) -> None:
    """Write a whole block. On a nearly full disk a write may be partial, and only the next write fails."""
    while block:
        block = block[os.write(descriptor, block) :]


class TreeWriter:
    """Writes files below a root, keeping only the executable bit of each mode.

    Links may point anywhere, but are never followed out of the root.
    """

    # The modes of an ordinary file and of an executable.
    MODES = (0o644, 0o755)

    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self.root = os.path.realpath(root)
        # Folders reached through no link. They are never replaced, so they need not be checked again.
        self._plain = {"": self.root}
        self._folders_made = 0

    def folder(self, name: str) -> None:
        """Create a folder and any missing parents."""
        self._folder("/".join(self._parts(name)))

    def file(self, name: str, content: IO[bytes], executable: bool) -> None:
        """Write a file from an open stream."""
        self.write(name, iter(partial(content.read, CHUNK), b""), executable)

    def write(self, name: str, blocks: Iterable[bytes | memoryview], executable: bool) -> None:
        """Write a file from blocks, replacing any file or link of that name."""
        descriptor = self._create(name, executable)
        try:
            for block in blocks:
                write_all(descriptor, block)
            os.fchmod(descriptor, self.MODES[executable])
        finally:
            os.close(descriptor)

    def _create(self, name: str, executable: bool) -> int:
        try:
            return os.open(self.locate(name), _NEW_FILE, self.MODES[executable])
        except FileExistsError:
            return os.open(self._vacated(name), _NEW_FILE, self.MODES[executable])

    def symlink(self, name: str, target: str) -> None:
        """Create a symbolic link, replacing any file or link of that name."""
        check_link(name, target)
        os.symlink(target, self._vacated(name))

    def hard_link(self, name: str, original: str) -> None:
        """Give an earlier member, `original`, a second name."""
        source, path = self.locate(original), self.locate(name)
        if source == path:
            return
        if os.path.islink(source):
            self.symlink(name, os.readlink(source))
        elif os.path.isfile(source) and not source.startswith(f"{path}/"):
            share_file(source, self._vacated(name))
        else:
            raise UnsafePathError(f"{name} is a hard link to {original}, which is no file of the archive")

    def locate(self, name: str) -> str:
        """Return a member's path, creating its parent folders. A link in the last part is not followed."""
        parts = self._parts(name)
        if not parts:
            raise UnsafePathError("a file has no name")
        return f"{self._folder('/'.join(parts[:-1]))}/{parts[-1]}"

    def _vacated(self, name: str) -> str:
        """Return a member's path, after removing any file or link that is there."""
        path = self.locate(name)
        try:
            os.unlink(path)
        except FileNotFoundError:
            pass
        except IsADirectoryError:
            raise UnsafePathError(f"{name} is both a folder and a file") from None
        return path

    def _parts(self, name: str) -> list[str]:
        return parts_of(name)

    def _folder(self, name: str) -> str:
        if path := self._plain.get(name):
            return path
        # Most new folders are right inside a known one, and then no link has to be looked for.
        if parent := self._plain.get(name.rpartition("/")[0]):
            with suppress(FileExistsError):
                self._make_folder(path := f"{parent}/{name.rpartition('/')[2]}")
                self._plain[name] = path
                return path
        parts = followed_by(self._link_target, name)
        path = self._make_folders(parts)
        self._plain["/".join(parts)] = path
        return path

    def _link_target(self, name: str) -> str | None:
        return None if name in self._plain else link_target_at(f"{self.root}/{name}")

    def _make_folders(self, parts: list[str]) -> str:
        path = "/".join([self.root, *parts])
        if not os.path.isdir(path):
            self._make_folders(parts[:-1])
            if os.path.lexists(path):
                self._clear_for_folder(path)
            self._make_folder(path)
        return path

    def _make_folder(self, path: str) -> None:
        os.mkdir(path)
        self._folders_made += 1
        check_entries(self._folders_made)

    def _clear_for_folder(self, path: str) -> None:
        raise UnsafePathError(f"{os.path.relpath(path, self.root)} is both a file and a folder")
