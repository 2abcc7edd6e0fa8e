"""Unpack zip files, tar files (plain, gzip, bzip2, xz or zstd) and installers, recognised by content."""

import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tfrecipe.archive.errors import ArchiveError
from tfrecipe.archive.installers import payloads
from tfrecipe.archive.tar import open_tar, write_member
from tfrecipe.archive.writer import TreeWriter
from tfrecipe.archive.zip import open_zip, unpack_zip
from tfrecipe.errors import FetchError
from tfrecipe.files import temporary_name

__all__ = ["archive_errors", "open_tar", "unpack", "write_member"]


def unpack(
    archive: Path,
    destination: Path,
    name: str,
    strip: bool = True,
    writing: Callable[[Path], TreeWriter] = TreeWriter,
) -> bool:
    """Unpack into an empty folder, and return False if the file is not an archive.

    With `strip`, a single top folder is replaced by its contents.
    """
    with archive_errors(name):
        if _is_zip(archive):
            unpack_zip(archive, writing(destination))
        else:
            for number, part in enumerate(payloads(archive) or [(0, archive.stat().st_size)]):
                with open_tar(archive, *part) as tar:
                    if tar is None and number:
                        raise ArchiveError(f"its part {number + 1} is no tar archive")
                    if tar is None:
                        return False
                    writer = writing(destination)
                    for member in tar:
                        write_member(tar, member, writer)
    if strip:
        _strip_top_folder(destination)
    return True


@contextmanager
def archive_errors(name: str) -> Iterator[None]:
    """Turn an archive error in the block into a `FetchError` that names the file."""
    try:
        yield
    except (ArchiveError, tarfile.TarError) as error:
        hint = "This is the file that was pinned. Pin a sound one, or set `unpack = false`."
        raise FetchError("bad-archive", f"cannot unpack {name}: {error}", hint) from error


def _is_zip(archive: Path) -> bool:
    """Return whether to unpack a file as a zip, which includes Bazel's installer script.

    The Bazel binary also ends in a zip file, but must stay whole.
    """
    with archive.open("rb") as file:
        magic = file.read(4)
    if magic.startswith(b"#!"):
        with suppress(ArchiveError), open_zip(archive) as zipped:
            return "bazel-real" in zipped.namelist()
    return magic in (b"PK\x03\x04", b"PK\x05\x06")


def _strip_top_folder(root: Path) -> None:
    children = list(root.iterdir())
    if len(children) == 1 and children[0].is_dir() and not children[0].is_symlink():
        children[0].rename(temporary_name(root)).replace(root)
