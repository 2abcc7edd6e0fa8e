"""Download one file: resume where possible, hash as it arrives, and limit its size."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from tfrecipe import limits
from tfrecipe.digest import Sha256
from tfrecipe.errors import StoppedError
from tfrecipe.files import CHUNK, WriteBehind
from tfrecipe.net import hash_mismatch
from tfrecipe.net.http import HttpClient, TransferError, local_path
from tfrecipe.reporter import Task


class WrongBytesError(TransferError):
    """The server sent something other than the pinned file."""


class Transfer:
    """A transfer is a partly downloaded file, with the hash of its content so far."""

    def __init__(
        self, path: Path, expected: Sha256 | None, size: int | None, headers: Mapping[str, str]
    ) -> None:
        self.path, self.expected, self.size, self.headers = path, expected, size, headers
        self.digest, self.done = hashlib.sha256(), 0
        # Whether the last response marked its own end, and whether it declared gzip encoding.
        self.is_measured, self._is_encoded = True, False
        if path.exists():
            with path.open("rb") as file:
                self.digest = hashlib.file_digest(file, "sha256")
            self.done = path.stat().st_size

    def run(self, url: str, network: HttpClient, task: Task) -> Sha256:
        """Complete the file from `url`, check it against any expected hash, and return its sha256."""
        # Resume only with a known hash: nothing else can tell that two parts belong together.
        if self.done and self.expected:
            try:
                if not self._is_pinned():
                    self._receive(url, network, task)
                return self._verify(url, network, task)
            except TransferError as error:
                if not isinstance(error, WrongBytesError) and error.status != 416:
                    raise
        self._restart()
        self._receive(url, network, task)
        return self._verify(url, network, task)

    def _is_pinned(self) -> bool:
        return self.digest.hexdigest() == self.expected

    def _restart(self) -> None:
        self.path.unlink(missing_ok=True)
        self.digest, self.done = hashlib.sha256(), 0

    def _receive(self, url: str, network: HttpClient, task: Task) -> None:
        self.is_measured, self._is_encoded = True, False
        if path := local_path(url):
            self._copy(path, network, task)
            return
        headers = {**self.headers, "Accept-Encoding": "identity"}
        with network.open(url, headers | ({"Range": f"bytes={self.done}-"} if self.done else {})) as response:
            part = re.fullmatch(
                r"bytes (\d{1,18})-\d+/(\d{1,18}|\*)", response.headers.get("Content-Range", "")
            )
            if response.status_code != 206:
                self._restart()
            elif not part or int(part[1]) != self.done:
                self._restart()
                raise TransferError("the server sent another part than was asked for", retryable=True)
            length = response.headers.get("Content-Length", "")
            total = self.done + int(length) if length.isdigit() else None
            if response.status_code == 206 and part and part[2] != "*":
                total = int(part[2])
            self.is_measured = total is not None or "Transfer-Encoding" in response.headers
            self._is_encoded = "gzip" in response.headers.get("Content-Encoding", "").lower()
            self._check_size(total or 0)
            total = total if self.is_measured else self.size
            # Raw: a server that labels a .tar.gz as gzip-encoded must not get it inflated.
            self._append(network.watched(response.iter_raw()), total or self.size, network, task)
            if total and self.done < total and not self._is_pinned():
                raise TransferError(f"the body ended after {self.done} of {total} bytes", retryable=True)

    def _copy(self, path: str, network: HttpClient, task: Task) -> None:
        if os.path.exists(path) and not os.path.isfile(path):
            raise TransferError("it is no plain file")
        try:
            file = open(path, "rb")  # noqa: SIM115
        except OSError as error:
            raise TransferError(error.strerror or str(error)) from error
        with file:
            self._restart()
            self._append(iter(partial(file.read, CHUNK), b""), self.size, network, task)

    def _append(self, chunks: Iterable[bytes], total: int | None, network: HttpClient, task: Task) -> None:
        with self.path.open("ab", buffering=CHUNK) as file:
            behind = WriteBehind(file.fileno(), self.done)
            for chunk in chunks:
                if network.cancelled.is_set():
                    raise StoppedError
                self._check_size(self.done + len(chunk))
                behind.grew(file.write(chunk))
                self.digest.update(chunk)
                self.done += len(chunk)
                task.progress(self.done, total)

    def _check_size(self, size: int) -> None:
        # Some slack, so that a slightly different file is still reported by its hash.
        if size > (limits.UNSIZED_DOWNLOAD_BYTES if self.size is None else 2 * self.size + CHUNK):
            self._restart()
            if self.size is not None:
                raise WrongBytesError(f"it sends far more than the {self.size} bytes that were pinned")
            most = limits.format_size(limits.UNSIZED_DOWNLOAD_BYTES)
            raise TransferError(f"it sends more than {most}, the limit for a file whose `size` is not given")

    def _verify(self, url: str, network: HttpClient, task: Task) -> Sha256:
        if not self.expected:
            return self._hash_unpinned(url, network, task)
        if not (self._is_pinned() or self.is_measured or hash_mismatch.is_page(self._head())):
            # Only the closing of the connection ended the body, and a broken one closes too.
            with suppress(TransferError):
                self._receive(url, network, task)
        found, size, head = self.digest.hexdigest(), self.done, self._head()
        if not self._is_pinned() and self._is_encoded and head.startswith(hash_mismatch.GZIP):
            with suppress(TransferError):
                self._inflate(network, task)
        if (
            self.done
            and not self._is_pinned()
            and (patch := hash_mismatch.restored_patch(self.path, self.expected))
        ):
            self._restart()
            self._append([patch], None, network, task)
        if self._is_pinned():
            return self.expected
        self._restart()
        lines = [
            hash_mismatch.cause_of_mismatch(url, head),
            f"expected sha256 {self.expected}",
            f"received sha256 {found}",
        ]
        if self.size not in (None, size):
            lines.append(f"it has {size} bytes, not {self.size}")
        elif not self.is_measured:
            lines.append(f"its {size} bytes may be cut short: the server stated no length")
        raise WrongBytesError("\n    ".join(lines))

    def _hash_unpinned(self, url: str, network: HttpClient, task: Task) -> Sha256:
        """Return the hash of an unpinned download, but reject an empty file or a stray web page."""
        name = urlsplit(url).path.lower()
        if self._is_encoded and self._head().startswith(hash_mismatch.GZIP):
            inner = self._inflated_head()
            # A .gz file that the server merely labels as gzip-encoded must stay compressed.
            is_label = name.endswith("gz") or (inner[257:262] == b"ustar" and not name.endswith(".tar"))
            if not is_label or inner.startswith(hash_mismatch.GZIP) or hash_mismatch.is_page(inner):
                self._inflate(network, task)
        is_stray_page = hash_mismatch.is_page(self._head()) and not name.endswith((".html", ".htm", ".xhtml"))
        if not local_path(url) and (is_stray_page or not self.done):
            raise TransferError(hash_mismatch.cause_of_mismatch(url, self._head()))
        return Sha256(self.digest.hexdigest())

    def _head(self) -> bytes:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            return file.read(hash_mismatch.HEAD_BYTES)
        return b""

    def _inflated_head(self) -> bytes:
        from tfrecipe.archive.compression import decompressed

        with suppress(ValueError):
            return next(decompressed(iter([self._head()])), b"")
        return b""

    def _inflate(self, network: HttpClient, task: Task) -> None:
        """Undo the compression of a server that was asked for none."""
        from tfrecipe.archive.compression import decompressed
        from tfrecipe.archive.errors import ArchiveError

        with self.path.open("rb") as file:
            self._restart()
            try:
                self._append(decompressed(iter(partial(file.read, CHUNK), b"")), None, network, task)
            except ArchiveError as error:
                raise TransferError(str(error)) from error
