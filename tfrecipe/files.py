"""Walks, copies, links and atomically replaces files, which in the store are read-only and shared."""

import errno
import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

# Every source file gets this time, 1980-01-02. Zip files cannot hold a time before 1980, in any time zone.
EPOCH = 315619200
CHUNK = 1 << 20

_FICLONE = 0x40049409
_CANNOT_LINK = {errno.EXDEV, errno.EPERM, errno.EMLINK, errno.EOPNOTSUPP, errno.ENOSYS, errno.EACCES}
_CANNOT_SYNC = {errno.EINVAL, errno.EOPNOTSUPP, errno.ENOSYS, errno.EBADF}
_MAX_REPLACE_ATTEMPTS = 1000


def walk(
    root: Path, skip: Callable[[str], bool] = lambda name: False
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield every entry below `root` with its relative name, without following symlinks.

    A directory is yielded before it is read, so the caller can first make it readable.
    """
    folders = [""]
    while folders:
        folder = folders.pop()
        with os.scandir(f"{root}/{folder}") as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            name = folder + entry.name
            if not skip(name):
                yield name, entry
                if entry.is_dir(follow_symlinks=False):
                    folders.append(name + "/")


def remove_tree(root: Path) -> None:
    """Remove a file, symlink or directory tree if it exists, read-only parts included."""
    if not os.path.lexists(root):
        return
    if root.is_symlink() or not root.is_dir():
        root.unlink()
        return
    root.chmod(0o700)
    # `shutil.rmtree` recurses, so a deep tree could be neither built nor collected.
    folders = [str(root)]
    for _, entry in walk(root):
        if entry.is_dir(follow_symlinks=False):
            os.chmod(entry.path, 0o700)
            folders.append(entry.path)
        else:
            os.unlink(entry.path)
    for folder in reversed(folders):
        os.rmdir(folder)


def copy_tree(source: Path, destination: Path, skip: Callable[[str], bool] = lambda name: False) -> None:
    """Make a writable copy of a tree. Symlinks and executable bits are kept, and no other attributes."""
    destination.mkdir(parents=True, exist_ok=True)
    for name, entry in walk(source, skip):
        if entry.is_symlink():
            os.symlink(os.readlink(entry.path), destination / name)
        elif entry.is_dir():
            (destination / name).mkdir(exist_ok=True)
        elif entry.is_file():
            copy_file(Path(entry.path), destination / name)


def copy_file(source: Path, destination: Path) -> None:
    """Make a writable copy of a file, keeping only its executable bit."""
    shutil.copyfile(source, destination)
    destination.chmod(0o755 if source.stat().st_mode & stat.S_IXUSR else 0o644)


def share_file(source: Path | str, destination: Path | str) -> None:
    """Hard-link a file, or copy it where the file system cannot."""
    try:
        os.link(source, destination)
    except OSError as error:
        if error.errno not in _CANNOT_LINK:
            raise
        if os.path.lexists(destination):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), destination) from None
        if not _reflink(source, destination):
            shutil.copyfile(source, destination)
        shutil.copystat(source, destination)


def _reflink(source: Path | str, destination: Path | str) -> bool:
    """Try to make a copy that shares the original's blocks, as Btrfs and XFS can.

    Return whether that worked.
    """
    if sys.platform != "linux":
        return False
    import fcntl

    with open(source, "rb") as original, open(destination, "xb") as copy:
        try:
            fcntl.ioctl(copy, _FICLONE, original.fileno())
        except OSError:
            return False
    return True


def blocks_of(file: BinaryIO) -> Iterator[bytes]:
    """Yield the rest of an open file, a block at a time."""
    return iter(lambda: file.read(CHUNK), b"")


def replace_content(path: Path, blocks: Iterable[bytes]) -> None:
    """Rewrite a file without changing its other hard links. The mode and the times are kept.

    The blocks may come from the old file, if that is open already.
    """
    before = path.stat()
    path.unlink()
    with path.open("xb") as file:
        file.writelines(blocks)
    path.chmod(stat.S_IMODE(before.st_mode))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace_first_line(path: Path, line: bytes) -> None:
    """Replace a script's first line, as `replace_content` would. `line` includes its ending."""
    with path.open("rb") as file:
        file.readline()
        replace_content(path, chain([line], blocks_of(file)))


def first_line(path: Path) -> bytes:
    """Return a file's first line with its ending, or the first block if the line is longer."""
    with path.open("rb") as file:
        return file.readline(CHUNK)


def overlapping_blocks(path: Path, overlap: int) -> Iterator[bytes]:
    """Yield a file in blocks that overlap, so that any `overlap` bytes in a row lie whole in one of them."""
    with path.open("rb") as file:
        block = b""
        for more in blocks_of(file):
            yield (block := block[-overlap:] + more)


def contains(path: Path, wanted: bytes) -> bool:
    """Return whether a file holds these bytes."""
    return any(wanted in block for block in overlapping_blocks(path, len(wanted)))


def reset_times(root: Path) -> list[str]:
    """Set the access and modification times of a whole tree to `EPOCH`, and list the symlinks in it."""
    links = []
    for name, entry in walk(root):
        os.utime(entry.path, (EPOCH, EPOCH), follow_symlinks=False)
        if entry.is_symlink():
            links.append(name)
    os.utime(root, (EPOCH, EPOCH))
    return links


def temporary_name(path: Path) -> Path:
    """Return a random hidden path beside `path`, for a file that is to replace it."""
    return path.with_name(f"{_temporary_prefix(path)}{secrets.token_hex(8)}.tmp")


def _temporary_prefix(path: Path) -> str:
    return f".{path.name[:48]}."


def sync_path(path: Path | str) -> None:
    """Wait until a file's content, or a directory's entries, are on the disk."""
    if sys.platform == "win32" and os.path.isdir(path):
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise OSError(error.errno, error.strerror, path) from None
    finally:
        os.close(descriptor)


class WriteBehind:
    """Sends a large file to the disk while it grows, so that the sync at its end has little to wait for."""

    def __init__(self, descriptor: int, size: int = 0) -> None:
        self._descriptor, self._sent, self._size = descriptor, size, size

    def grew(self, count: int) -> None:
        """Record that `count` more bytes were written, and start a write-back after every 8 MiB."""
        self._size += count
        if self._size - self._sent >= 8 * CHUNK and sys.platform == "linux":
            # On pages that were just written, this advice starts the write-back and leaves them cached.
            with suppress(OSError):
                os.posix_fadvise(self._descriptor, self._sent, 0, os.POSIX_FADV_DONTNEED)
            self._sent = self._size


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    """Write a file so that readers see the old content or the new, even after a crash.

    Without a `mode`, the umask decides.
    """

    def write(temporary: Path) -> None:
        with temporary.open("xb") as file:
            file.write(data)
        sync_path(temporary)
        if mode is not None:
            temporary.chmod(mode)

    replace_atomically(path, write)


def replace_atomically(path: Path, make: Callable[[Path], object]) -> None:
    """Have `make` write a file or a link under a temporary name, then rename that to `path`.

    Temporary files that killed runs left for the same path are removed.
    """
    for tries_left in reversed(range(_MAX_REPLACE_ATTEMPTS)):
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = temporary_name(path)
        try:
            make(temporary)
            temporary.replace(path)
            break
        except FileNotFoundError:
            # A concurrent writer finished first, and removed this temporary file as a leftover.
            if not tries_left:
                raise
        finally:
            temporary.unlink(missing_ok=True)
    prefix = _temporary_prefix(path)
    # A folder may allow writing but not reading, and a cache may have been collected by now.
    with suppress(PermissionError, FileNotFoundError):
        sync_path(path.parent)
        for name in os.listdir(path.parent):
            if name.startswith(prefix) and re.fullmatch(r"[0-9a-f]{16}\.tmp", name[len(prefix) :]):
                path.with_name(name).unlink(missing_ok=True)
