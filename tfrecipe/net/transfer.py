"""Download one file: resume where possible, hash as it arrives, and limit its size."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from tfrecipe import limits
from tfrecipe.digest import Sha256
from tfrecipe.errors import StoppedError
from tfrecipe.files import CHUNK
from tfrecipe.net import hash_mismatch
from tfrecipe.net.appender import Appender
from tfrecipe.net.http import LEAST_BYTES, HttpClient, TransferError, local_path
from tfrecipe.net.impostors import Answer, why_not_the_file
from tfrecipe.reporter import Task

if TYPE_CHECKING:
    import httpx


class WrongBytesError(TransferError):
    """The server sent something other than the pinned file."""


class _WrongPartError(TransferError):
    """The server sent a part that does not continue the content so far."""


class Transfer:
    """A transfer is a partly downloaded file, with the hash of its content so far."""

    def __init__(
        self, path: Path, expected: Sha256 | None, size: int | None, headers: Mapping[str, str]
    ) -> None:
        self.path, self.expected, self.size, self.headers = path, expected, size, headers
        self.digest, self.done = hashlib.sha256(), 0
        # Whether the last response marked its own end, and what it said of its body.
        self.is_measured, self._answer = True, Answer()
        # The ETag or date of the response that the content so far came from.
        self._validator = ""
        # How many bytes the last try added to an earlier part, or None if it did not ask for a part.
        self._resumed: int | None = None
        self._is_restarted = False
        if path.exists():
            with path.open("rb") as file:
                self.digest = hashlib.file_digest(file, "sha256")
            self.done = path.stat().st_size

    def run(self, url: str, network: HttpClient, task: Task) -> Sha256:
        """Complete the file from `url` with retries, check any expected hash, and return its sha256."""
        self._validator = ""
        while True:
            try:
                return network.retrying(url, partial(self._try, url, network, task))
            except TransferError as error:
                if self._resumed is None or error.wait > 0 or error.status == 429:
                    raise
                if not self._resumed:
                    # It may be only Range that fails. The part is kept until the whole file starts to arrive.
                    return self._try(url, network, task, resume=False)
                # Tries that bring the file forward are not counted.
                if not (error.retryable and network.settings.retries and self._resumed >= LEAST_BYTES):
                    raise

    def _try(self, url: str, network: HttpClient, task: Task, resume: bool = True) -> Sha256:
        # Only a known hash or the server's validator can tell that two parts belong together.
        if resume and self.done and (self.expected or self._validator):
            before, self._is_restarted = self.done, False
            try:
                if not self._is_pinned():
                    self._receive(url, network, task, resume=True)
                return self._verify(url, network, task)
            except TransferError as error:
                self._resumed = None if self._is_restarted else self.done - before
                if not isinstance(error, WrongBytesError | _WrongPartError) and error.status != 416:
                    raise
        self._resumed = None
        self._receive(url, network, task)
        return self._verify(url, network, task)

    @property
    def _is_encoded(self) -> bool:
        return "gzip" in self._answer.encoding

    def _is_pinned(self) -> bool:
        return self.digest.hexdigest() == self.expected

    def _restart(self) -> None:
        self.path.unlink(missing_ok=True)
        self.digest, self.done, self._is_restarted = hashlib.sha256(), 0, True

    def _receive(self, url: str, network: HttpClient, task: Task, resume: bool = False) -> None:
        self.is_measured, self._answer = True, Answer()
        if path := local_path(url):
            self._copy(path, network, task)
            return
        start = self.done if resume else 0
        headers = {**self.headers, "Accept-Encoding": "identity"}
        with network.open(url, headers | ({"Range": f"bytes={start}-"} if start else {})) as response:
            total = self._accept(response, start)
            self.is_measured = total is not None or "Transfer-Encoding" in response.headers
            self._check_size(total or 0)
            total = total if self.is_measured else self.size
            # Raw: a server that labels a .tar.gz as gzip-encoded must not get it inflated.
            self._append(network.watched(response.iter_raw()), total or self.size, network, task)
            if total and self.done < total and not self._is_pinned():
                raise TransferError(f"the body ended after {self.done} of {total} bytes", retryable=True)

    def _accept(self, response: "httpx.Response", start: int) -> int | None:
        """Prepare to append the response for the bytes from `start`, and return the whole file's size."""
        status, headers = response.status_code, response.headers
        if status not in (200, 203, 206):
            reason = f"HTTP {status} {response.reason_phrase}, which does not carry the file"
            raise TransferError(reason, retryable=status == 202, status=status)
        part = re.fullmatch(r"bytes (\d{1,18})-\d+/(\d{1,18}|\*)", headers.get("Content-Range", ""))
        first, total = (int(part[1]), int(part[2]) if part[2] != "*" else None) if part else (0, None)
        validator = headers.get("ETag") or headers.get("Last-Modified") or ""
        if validator.startswith("W/") or "Content-Encoding" in headers:
            validator = ""  # such a response promises the same meaning, and not the same bytes
        if first not in (0, start) or (status == 206 and not part):
            raise _WrongPartError("the server sent another part than was asked for", retryable=True)
        if not self.expected and part and (total is None or (first and validator != self._validator)):
            raise _WrongPartError("the server sent a part, and nothing shows of which file", retryable=True)
        if not first:
            self._restart()
        self._validator = validator
        labels = (headers.get(name, "").lower() for name in ("Content-Type", "Content-Encoding"))
        self._answer = Answer(str(response.url), *labels)
        length = headers.get("Content-Length", "")
        return total or (first + int(length) if length.isdigit() else None)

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
        with self.path.open("ab") as file, closing(Appender(file, self.digest.update)) as appender:
            task.progress(self.done, total)
            for chunk in chunks:
                if network.cancelled.is_set():
                    raise StoppedError
                self._check_size(self.done + len(chunk))
                appender.add(chunk)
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
                self._receive(url, network, task, resume=True)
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
        """Return the hash of an unpinned download, unless it is something else than the whole file."""
        if not self.is_measured and self.size is None:
            self._require_same_again(url, network, task)
        name = urlsplit(url).path.lower()
        if self._is_encoded and self._head().startswith(hash_mismatch.GZIP):
            inner = self._inflated_head()
            # A .gz file that the server merely labels as gzip-encoded must stay compressed.
            is_label = name.endswith("gz") or (inner[257:262] == b"ustar" and not name.endswith(".tar"))
            if not is_label or inner.startswith(hash_mismatch.GZIP) or hash_mismatch.is_page(inner):
                self._inflate(network, task)
        reason = None if local_path(url) else why_not_the_file(url, self._answer, self._head())
        if not reason and self.size not in (None, self.done):
            reason = f"it has {self.done} bytes, and `size` says {self.size}"
        found = Sha256(self.digest.hexdigest())
        if reason:
            self._restart()
            raise TransferError(f"{reason}\n    received sha256 {found}")
        return found

    def _require_same_again(self, url: str, network: HttpClient, task: Task) -> None:
        """Download the file again, since a body of no stated length ends alike when whole and when cut."""
        first = self.digest.digest()
        self._receive(url, network, task)
        if self.is_measured:
            return
        if self.digest.digest() != first or self._is_truncated():
            self._restart()
            raise TransferError("the server states no length, and the file was cut short", retryable=True)

    def _is_truncated(self) -> bool:
        """Return whether the file is a compressed stream that lacks its end."""
        from tfrecipe.archive.compression import decompressed
        from tfrecipe.archive.errors import TruncatedError

        with suppress(ValueError), self.path.open("rb") as file:
            try:
                size = 0
                for block in decompressed(iter(partial(file.read, CHUNK), b"")):
                    if (size := size + len(block)) > limits.EXPANSION_BYTES:
                        break
            except TruncatedError:
                return True
        return False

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
