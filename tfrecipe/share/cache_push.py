"""Write to a binary cache. Each file appears atomically, and a statement appears only after its archive."""

import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tfrecipe.digest import hash_file
from tfrecipe.errors import CheckError, FetchError, InputError, StoppedError, redacted
from tfrecipe.files import CHUNK, replace_atomically, sync_path
from tfrecipe.net.http import TransferError, local_path
from tfrecipe.net.mirrors import DOWNLOADS
from tfrecipe.share.cache import (
    LARGEST_LISTING,
    RESULTS,
    NewerFormatError,
    listing_bytes,
    listing_name,
    read_listing,
)
from tfrecipe.share.entry_archive import pack_result
from tfrecipe.share.signing import Signer, Statement
from tfrecipe.sources.base import Context
from tfrecipe.store.store import Entry

_ABANDONED_AFTER = 24 * 3600


class Pusher:
    """Uploads to a cache, which is a directory or a URL that takes PUT.

    With `force`, it also uploads what the cache already has.
    """

    def __init__(self, place: str, signer: Signer, force: bool, context: Context) -> None:
        self._place, self._signer, self._force, self._context = place, signer, force, context
        self._folder = local_path(context.settings.rewritten(place))
        if self._folder:
            os.makedirs(self._folder, exist_ok=True)
            _clear_abandoned(Path(self._folder))

    def push_download(self, file: Path, label: str) -> bool:
        """Upload a download unless the cache has it, and return whether it was sent."""
        if self._has(DOWNLOADS + file.name, file.stat().st_size):
            return False
        if hash_file(file) != file.name:
            raise CheckError("damaged-store", f"{file} is damaged", "Run `tfrecipe verify --repair`.")
        self._send(file, DOWNLOADS + file.name, label)
        return True

    def push_entry(self, entry: Entry, label: str) -> bool:
        """Pack, sign and upload an entry unless the cache has it under this key.

        Return whether it was sent.
        """
        own = [self._signer.public]
        for statement in self._statements(entry):
            is_ours = statement.key == entry.key and not statement.why_untrusted(own)
            if is_ours and self._has(RESULTS + statement.sha256, statement.size):
                return False
        with self._context.store.scratch() as scratch:
            statement = self._signer.sign(pack_result(entry, scratch / "archive"))
            self._send(scratch / "archive", RESULTS + statement.sha256, label)
            # Read the listing again, since the upload took a while. Keep other signers' statements.
            others = [other for other in self._statements(entry) if other.signer not in own]
            (scratch / "listing").write_bytes(listing_bytes([*others, statement]))
            self._send(scratch / "listing", listing_name(entry), f"the signature of {label}")
        return True

    def _statements(self, entry: Entry) -> list[Statement]:
        try:
            return read_listing(
                self._context.mirrors.read(self._place, listing_name(entry), LARGEST_LISTING) or b""
            )
        except NewerFormatError as error:
            message = f"cannot push {entry.folder.name} to {redacted(self._place)}: {error}"
            raise InputError("newer-format", message, "Upgrade tfrecipe.") from None
        except ValueError:
            return []

    def _has(self, name: str, size: int) -> bool:
        return not self._force and self._context.network.size_of(self._place + name) == size

    def _send(self, file: Path, name: str, label: str) -> None:
        network, size, url = self._context.network, file.stat().st_size, self._place + name
        with self._context.reporter.task("push", label, size) as task:
            if self._folder:
                _copy_into(Path(self._folder), file, name)
                return

            def chunks() -> Iterator[bytes]:
                with file.open("rb") as content:
                    while chunk := content.read(CHUNK):
                        if network.cancelled.is_set():
                            raise StoppedError
                        yield chunk
                        task.progress(content.tell(), size)

            def put() -> None:
                with network.open(url, {"Content-Length": str(size)}, "PUT", body=chunks()):
                    pass

            try:
                network.retrying(url, put)
            except TransferError as error:
                hint = "The server must take PUT requests of any size. Its login belongs in ~/.netrc."
                raise FetchError("push-failed", f"cannot push to {redacted(url)}: {error}", hint) from error


def _copy_into(root: Path, file: Path, name: str) -> None:
    """Copy a file into a cache directory.

    It takes its permissions from the cache's root, so this user's umask locks nobody out.
    """
    mode, target = stat.S_IMODE(root.stat().st_mode), root / name
    with suppress(FileExistsError):
        target.parent.mkdir()
        target.parent.chmod(mode)

    def copy(temporary: Path) -> None:
        shutil.copyfile(file, temporary)
        sync_path(temporary)
        temporary.chmod(mode & 0o644)

    replace_atomically(target, copy)


def _clear_abandoned(root: Path) -> None:
    for folder in ("entries", RESULTS, DOWNLOADS):
        for file in (root / folder).glob(f".*{'[0-9a-f]' * 16}.tmp"):
            with suppress(OSError):
                if time.time() - file.stat().st_mtime > _ABANDONED_AFTER:
                    file.unlink()
