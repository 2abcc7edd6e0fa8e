"""Read zip files within the extraction limits.

`zipfile` reads only the listing, because it reads members slowly, and some without a memory bound.
"""

import io
import os
import stat
import struct
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from isal import isal_zlib

from tfrecipe import limits
from tfrecipe.archive import compression
from tfrecipe.archive.compression import Blocks
from tfrecipe.archive.errors import ArchiveError, ExtractionLimit, check_entries
from tfrecipe.archive.writer import LONGEST_LINK, TreeWriter
from tfrecipe.files import CHUNK

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED, _HAS_END_MARK, _UTF8_NAME = 0x1, 0x2, 0x800
_ZIP_ZSTANDARD = 93


@contextmanager
def open_zip(archive: Path) -> Iterator["Zip"]:
    """Open a zip file, after checking its declared sizes against the extraction limits."""
    with _ListingLimitedFile(io.FileIO(archive)) as file, Zip(file) as zipped:
        limit = ExtractionLimit(os.fstat(file.fileno()).st_size)
        for member in zipped.infolist():
            limit.take(member.file_size)
        yield zipped


class _ListingLimitedFile(io.BufferedReader):
    """This file limits the size of the listing, which `zipfile` reads at once and turns into objects."""

    def read(self, size: int | None = -1) -> bytes:
        if (size or 0) > limits.ZIP_LISTING_BYTES:
            raise ArchiveError(
                f"its listing is past the limit of {limits.format_size(limits.ZIP_LISTING_BYTES)}"
            )
        data = super().read(size)
        check_entries(data.count(b"PK\1\2"))
        return data


class Zip(zipfile.ZipFile):
    """This read-only `ZipFile` decompresses its members in blocks of bounded size."""

    def __init__(self, file: IO[bytes]) -> None:
        try:
            super().__init__(file)
        except ArchiveError:
            raise
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise ArchiveError(f"its listing is damaged or cut short ({error})") from error
        self._descriptor = file.fileno()

    def open(self, name: str | zipfile.ZipInfo, *_: Any, **__: Any) -> IO[bytes]:
        """Open a member for reading. Any further arguments are ignored."""
        member = self.getinfo(name) if isinstance(name, str) else name
        return cast("IO[bytes]", MemberStream(self, member))

    def blocks(self, member: zipfile.ZipInfo) -> Blocks:
        """Return a member's content as blocks. A large member is decompressed ahead in another thread."""
        blocks = member_blocks(self._descriptor, member)
        return compression.read_ahead(blocks) if member.file_size > 2 * CHUNK else blocks


class MemberStream(compression.Stream):
    """Presents a member as a file. `blocks` reads it with no copying, even once this file is closed."""

    def __init__(self, zipped: Zip, member: zipfile.ZipInfo) -> None:
        self.size, self.blocks = member.file_size, partial(zipped.blocks, member)
        super().__init__(self.blocks)


def member_blocks(descriptor: int, member: zipfile.ZipInfo) -> Blocks:
    """Yield a member's content. The last block is held back until the checksum has been verified."""
    checksum = length = 0
    for block in _decompress_member(descriptor, member) if member.file_size else ():
        checksum, length = isal_zlib.crc32(block, checksum), length + len(block)
        if length >= member.file_size and (checksum, length) != (member.CRC, member.file_size):
            break
        yield block
    if (checksum, length) != (member.CRC, member.file_size):
        raise ArchiveError(f"{member.filename} does not match the archive's checksum")


def data_offset(descriptor: int, member: zipfile.ZipInfo) -> int:
    """Return the offset at which a member's compressed data begins."""
    is_placed = 0 <= member.header_offset < 1 << 62
    header = os.pread(descriptor, _LOCAL_HEADER.size, member.header_offset) if is_placed else b""
    if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\3\4"):
        raise ArchiveError(f"the header of {member.filename} is damaged")
    return member.header_offset + len(header) + int(sum(_LOCAL_HEADER.unpack(header)[1:]))


def _decompress_member(descriptor: int, member: zipfile.ZipInfo) -> Iterator[bytes]:
    if member.flag_bits & _ENCRYPTED:
        raise ArchiveError(f"{member.filename} is encrypted")
    stored = compression.file_blocks(descriptor, data_offset(descriptor, member), member.compress_size)
    match member.compress_type:
        case zipfile.ZIP_STORED:
            return stored
        case zipfile.ZIP_DEFLATED:
            return compression.one_stream(compression.DEFLATE(), next(stored, b""), stored)
        case zipfile.ZIP_LZMA:
            # A .lzma file has the same five bytes of settings, and then the size.
            data, size = next(stored, b""), -1 if member.flag_bits & _HAS_END_MARK else member.file_size
            return compression.one_stream(
                compression.LZMA(), data[4:9] + struct.pack("<q", size) + data[9:], stored
            )
        case method if method in (zipfile.ZIP_BZIP2, _ZIP_ZSTANDARD):
            return compression.decompressed(stored)
    raise ArchiveError(f"{member.filename} is compressed by method {member.compress_type}, which is not read")


def unpack_zip(archive: Path, writer: TreeWriter) -> None:
    """Write a zip file's members through `writer`, except for the `__MACOSX` folder."""
    with open_zip(archive) as zipped:
        for member in zipped.infolist():
            name, mode = _name(member), member.external_attr >> 16
            if name.startswith("__MACOSX/"):
                continue
            if name.endswith("/") or stat.S_ISDIR(mode):
                writer.folder(name)
            elif stat.S_ISLNK(mode):
                with zipped.open(member) as target:
                    writer.symlink(name, os.fsdecode(target.read(LONGEST_LINK + 1)))
            else:
                with closing(zipped.blocks(member)) as blocks:
                    writer.write(name, blocks, bool(mode & stat.S_IXUSR))


def _name(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not member.flag_bits & _UTF8_NAME and not name.isascii():
        # The format says that such a name is in code page 437, but tools on Unix write their own bytes.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/") if member.create_system == 0 else name
