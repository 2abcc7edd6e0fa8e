"""Read tar archives in one pass, within the extraction limits."""

import stat
import tarfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, cast

from tfrecipe import limits
from tfrecipe.archive.compression import Blocks, Stream, decompressed, file_blocks, read_ahead
from tfrecipe.archive.errors import ArchiveError, ExtractionLimit
from tfrecipe.archive.writer import TreeWriter
from tfrecipe.files import CHUNK

_MOST_GLOBAL_HEADERS = 100


@contextmanager
def open_tar(archive: Path, offset: int, length: int) -> Iterator[tarfile.TarFile | None]:
    """Open the tar archive in a range of a file, however it is compressed. Yield None if it is not a tar."""
    limit = ExtractionLimit(length)

    def expanded() -> Blocks:
        size = 0
        with closing(read_ahead(decompressed(file_blocks(file.fileno(), offset, length)))) as blocks:
            for block in blocks:
                limit.check_bytes(size := size + len(block))
                yield block

    with archive.open("rb", buffering=0) as file, _TarStream(expanded) as stream:
        if not _is_tar(stream):
            yield None
            return
        with _Tar(stream, limit) as tar:
            yield tar
        # A compressed stream's checksum is at its end, after the last member.
        while stream.read(CHUNK):
            pass


def _is_tar(stream: Stream) -> bool:
    try:
        tarfile.TarInfo.frombuf(stream.read(tarfile.BLOCKSIZE), "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    stream.seek(0)
    return True


class _TarStream(Stream):
    # tarfile holds all of a member's headers in memory, however long they say they are.
    header_room: int | None = None
    last_read = b""

    def read(self, size: int = -1) -> bytes:
        if self.header_room is not None:
            if not 0 <= size <= self.header_room:
                raise ArchiveError(
                    f"a header is past the limit of {limits.format_size(limits.TAR_HEADER_BYTES)}"
                )
            self.header_room -= size
        self.last_read = super().read(size)
        return self.last_read


class _Tar(tarfile.TarFile):
    def __init__(self, stream: _TarStream, limit: ExtractionLimit) -> None:
        self.expanded, self._limit = stream, limit
        self._last: tarfile.TarInfo | None = None
        super().__init__(fileobj=cast("IO[bytes]", stream), encoding="utf-8")

    def next(self) -> tarfile.TarInfo | None:
        self.expanded.header_room = limits.TAR_HEADER_BYTES
        try:
            member = super().next()
        except ArchiveError:
            raise
        except (ValueError, IndexError, OverflowError, RecursionError) as error:
            raise ArchiveError("a header is damaged") from error
        finally:
            self.expanded.header_room = None
        # tarfile takes a header that it cannot read for the archive's end.
        if member is None and self.expanded.last_read.strip(b"\0"):
            raise ArchiveError("a header is damaged or cut short")
        if len(self.pax_headers) > _MOST_GLOBAL_HEADERS:
            raise ArchiveError(f"it has more than {_MOST_GLOBAL_HEADERS} global headers")
        # The first member comes twice: tarfile reads it on opening.
        if member and member is not self._last:
            if self.offset <= member.offset:
                raise ArchiveError("an entry has a negative size")
            self._limit.take(member.size)
        self._last = member
        return member

    def __iter__(self) -> Iterator[tarfile.TarInfo]:
        member = self.next()
        while member:
            self.members.clear()  # type: ignore[attr-defined]
            yield member
            member = self.next()


def write_member(tar: tarfile.TarFile, member: tarfile.TarInfo, writer: TreeWriter) -> None:
    """Write one member through `writer`. Devices and pipes are skipped."""
    if member.isfile():
        executable = bool(member.mode & stat.S_IXUSR)
        if isinstance(tar, _Tar) and not member.issparse():
            tar.expanded.seek(member.offset_data)
            writer.write(member.name, tar.expanded.views(member.size), executable)
        elif content := tar.extractfile(member):
            writer.file(member.name, content, executable)
    elif member.isdir():
        writer.folder(member.name)
    elif member.issym():
        writer.symlink(member.name, member.linkname)
    elif member.islnk():
        writer.hard_link(member.name, member.linkname)
