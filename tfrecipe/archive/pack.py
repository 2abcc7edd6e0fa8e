"""Pack a folder reproducibly."""

import gzip
import os
import shutil
import stat
import tarfile
import zipfile
from pathlib import Path

from tfrecipe.files import EPOCH, walk

_MAGIC = {b"PK": "zip", b"\x1f\x8b": "tar.gz", b"BZh": "tar.bz2", b"\xfd7zXZ": "tar.xz"}
_TAR_MODES = {"tar.bz2": "w:bz2", "tar.xz": "w:xz"}


def format_of(archive: Path) -> str:
    """Tell an archive's format from its first bytes. One that `pack` cannot write counts as "tar"."""
    with archive.open("rb") as file:
        magic = file.read(8)
    return next((name for prefix, name in _MAGIC.items() if magic.startswith(prefix)), "tar")


def pack(folder: Path, archive: Path, archive_format: str) -> None:
    """Write a folder as a "zip", "tar", "tar.gz", "tar.bz2" or "tar.xz" archive."""
    if archive_format == "zip":
        _pack_zip(folder, archive)
        return
    mode = _TAR_MODES.get(archive_format, "w:")
    with (
        archive.open("wb") as file,
        gzip.GzipFile("", "wb", 1, file, mtime=0) if archive_format == "tar.gz" else file as stream,
        tarfile.open(mode=mode, fileobj=stream, format=tarfile.GNU_FORMAT) as tar,  # type: ignore[call-overload]
    ):
        for name, entry in walk(folder):
            tar.add(entry.path, name, recursive=False, filter=_anonymize)


def plain_member(
    name: str, kind: bytes = tarfile.REGTYPE, size: int = 0, program: bool = False, target: str = ""
) -> tarfile.TarInfo:
    """Return a tar header that does not reveal who packed the file, or when."""
    member = tarfile.TarInfo(name)
    member.type, member.size, member.linkname, member.mtime = kind, size, target, EPOCH
    member.mode = 0o755 if program or kind != tarfile.REGTYPE else 0o644
    return member


def _anonymize(member: tarfile.TarInfo) -> tarfile.TarInfo:
    mode = 0o755 if member.mode & stat.S_IXUSR else 0o644
    return member.replace(mtime=EPOCH, mode=mode, uid=0, gid=0, uname="", gname="", deep=False)


def _pack_zip(folder: Path, archive: Path) -> None:
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, entry in walk(folder):
            member = zipfile.ZipInfo(name)
            if entry.is_symlink():
                member.external_attr = (stat.S_IFLNK | 0o777) << 16
                zipped.writestr(member, os.readlink(entry.path))
            elif entry.is_file():
                member.external_attr = (
                    stat.S_IFREG | (0o755 if entry.stat().st_mode & stat.S_IXUSR else 0o644)
                ) << 16
                member.file_size = entry.stat().st_size
                with open(entry.path, "rb") as file, zipped.open(member, "w") as packed:
                    shutil.copyfileobj(file, packed)
