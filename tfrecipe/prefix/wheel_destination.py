"""Takes a wheel's files from `installer`, and hashes each once for both RECORD and the store's manifest."""

import base64
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from typing import BinaryIO

from installer.destinations import SchemeDictionaryDestination
from installer.records import Hash, RecordEntry
from installer.utils import Scheme

from tfrecipe.archive.paths import parts_of
from tfrecipe.archive.zip import MemberStream
from tfrecipe.files import blocks_of
from tfrecipe.prefix.sealing_writer import Sealed, SealingWriter
from tfrecipe.store.entry import StagingDir

# Such a file costs little of the interpreter's time, so it is written while the small files are.
LARGE_FILE = 8 << 20


class SealingDestination(SchemeDictionaryDestination):
    """Writes a wheel's files read-only into a staging directory. `folders` has each scheme's place."""

    def __init__(self, staging: StagingDir, folders: Mapping[str, str]) -> None:
        places = {scheme: str(staging.path / folder) for scheme, folder in folders.items()}
        super().__init__(places, interpreter="python", script_kind="posix", overwrite_existing=True)
        self._folders, self._writer = folders, SealingWriter(staging.known, staging.path)
        self._unfinished: list[tuple[RecordEntry, Future[Sealed]]] = []

    def write_to_fs(self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool) -> RecordEntry:
        """Write one file, and return its row for RECORD. A large file's row is completed at the end."""
        name = "/".join(filter(None, [self._folders[scheme], *parts_of(path)]))
        if name.partition("/")[0] == "bin":
            # A script is changed after it is written, so it cannot be sealed yet.
            return super().write_to_fs(scheme, path, stream, is_executable)
        row, writer = RecordEntry(path, None, None), self._writer
        blocks = stream.blocks() if isinstance(stream, MemberStream) else blocks_of(stream)
        if isinstance(stream, MemberStream) and stream.size >= LARGE_FILE:
            self._unfinished.append((row, writer.write_later(name, blocks, is_executable)))
        else:
            _complete(row, writer.write_now(name, blocks, is_executable))
        return row

    def finalize_installation(
        self, scheme: Scheme, record_file_path: str, records: Iterable[tuple[Scheme, RecordEntry]]
    ) -> None:
        """Wait for the large files, and write RECORD."""
        for row, written in self._unfinished:
            _complete(row, written.result())
        super().finalize_installation(scheme, record_file_path, records)

    def close(self) -> None:
        """Wait until nothing reads the wheel or writes in the staging directory any more."""
        self._writer.close()


def _complete(row: RecordEntry, file: Sealed) -> None:
    digest = base64.urlsafe_b64encode(bytes.fromhex(file.item.content)).decode().rstrip("=")
    row.hash_, row.size = Hash("sha256", digest), file.size
