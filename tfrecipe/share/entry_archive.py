"""Pack a store entry into an archive, and unpack such an archive into a store."""

import os
import tarfile
from collections.abc import Callable
from pathlib import Path

from tfrecipe.archive.compression import zstd
from tfrecipe.archive.pack import plain_member
from tfrecipe.archive.unpack import unpack
from tfrecipe.digest import hash_file
from tfrecipe.errors import CheckError
from tfrecipe.files import CHUNK, reset_times
from tfrecipe.lockfile.keys import Key
from tfrecipe.schema.types import NodeName
from tfrecipe.share.signing import Statement
from tfrecipe.store.manifest import FOLDER, LINK, PROGRAM
from tfrecipe.store.store import Entry, StagingDir, Store

# This key of a record says where the store got the result. It is not part of how the result was built.
_ORIGIN = "substituted"


def pack_result(entry: Entry, archive: Path) -> Statement:
    """Pack the files in an entry's manifest, and return an unsigned statement about the archive.

    Each file is checked against the manifest, so that no damage is signed or shared.
    """
    top = entry.folder.name
    with (
        zstd.open(archive, "wb") as stream,
        tarfile.TarFile(mode="w", fileobj=stream, format=tarfile.GNU_FORMAT, copybufsize=CHUNK) as tar,
    ):
        tar.addfile(plain_member(top, tarfile.DIRTYPE))
        for name, item in sorted(entry.manifest.items()):
            path = entry.path / name
            if item.kind == FOLDER:
                tar.addfile(plain_member(f"{top}/{name}", tarfile.DIRTYPE))
            elif item.kind == LINK:
                tar.addfile(plain_member(f"{top}/{name}", tarfile.SYMTYPE, target=item.content))
            elif path.is_file() and hash_file(path) == item.content:
                member = plain_member(
                    f"{top}/{name}", size=os.path.getsize(path), program=item.kind == PROGRAM
                )
                with path.open("rb") as content:
                    tar.addfile(member, content)
            else:
                raise CheckError("damaged-store", f"{path} is damaged", "Run `tfrecipe verify --repair`.")
    return Statement(
        key=entry.key,
        name=NodeName(entry.name),
        sha256=hash_file(archive),
        size=archive.stat().st_size,
        record={part: value for part, value in entry.record.items() if part != _ORIGIN},
    )


def publish_result(
    statement: Statement,
    origin: str,
    archive: Callable[[], Path],
    store: Store,
    check: Callable[[Path], None] = lambda tree: None,
) -> bool:
    """Unpack a result into the store, and return whether this call created the entry.

    `archive` returns the verified file, and is called only if the entry is still missing. `check` may raise
    to reject the unpacked tree.
    """

    def fill(staging: StagingDir) -> None:
        unpack(archive(), staging.path, f"the result of {statement.name}")
        check(staging.path)
        reset_times(staging.path)

    record = {**statement.record, _ORIGIN: {"from": origin, "signer": statement.signer}}
    return store.make(store.entry(Key(statement.key), statement.name), fill, record)
