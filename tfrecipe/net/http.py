"""Make HTTP requests with the site's proxies, netrc and trust store, and with bounded retries."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from urllib.parse import unquote, urlsplit

from tfrecipe import limits
from tfrecipe.config import Settings
from tfrecipe.errors import InputError, StoppedError, redacted
from tfrecipe.net.auth import BadAddressError, Credentials
from tfrecipe.reporter import Reporter

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")

LONGEST_WAIT = 60.0
_RETRYABLE_STATUSES = {408, 425, 429, *range(500, 600)} - {501, 505, 511}
# A transfer that brings fewer bytes in two timeouts has stalled, even if no single read times out.
LEAST_BYTES = 1024


class TransferError(Exception):
    """A request to one URL failed. `retryable` says that another attempt might succeed."""

    def __init__(self, reason: str, retryable: bool = False, wait: float = 0, status: int = 0) -> None:
        super().__init__(redacted(reason))
        self.retryable, self.wait, self.status = retryable, wait, status
        # The WWW-Authenticate header, and the URL that sent it, after any redirects.
        self.challenge = self.challenger = ""


class Page(NamedTuple):
    """A page is a response's whole body, with the URL at which the redirects ended."""

    url: str
    content: bytes


def local_path(url: str) -> str | None:
    """Return the path of a `file:` URL, or None for any other URL."""
    return unquote(urlsplit(url).path, errors="surrogateescape") if url.startswith("file:") else None


class HttpClient:
    """This client applies the settings to every request: offline mode, URL rewrites, timeouts and retries."""

    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self.settings = settings
        self.reporter = reporter
        self.cancelled = threading.Event()
        self._opening = threading.Lock()
        self.credentials = Credentials(reporter)
        self._client: httpx.Client | None = None

    def close(self) -> None:
        """Close any open connections."""
        if self._client:
            self._client.close()

    def retrying(self, url: str, attempt: Callable[[], T]) -> T:
        """Call `attempt`, and retry after retryable failures, waiting twice as long each time."""
        for retry in range(self.settings.retries):
            try:
                return attempt()
            except TransferError as error:
                if not error.retryable or error.wait > LONGEST_WAIT:
                    raise
                wait = min(max(error.wait, 0.5 * 2**retry), LONGEST_WAIT)
                self.reporter.note(f"{redacted(url)}: {error}; trying again in {wait:.1f} s")
                if self.cancelled.wait(wait):
                    raise StoppedError from None
        return attempt()

    def get(self, url: str, headers: Mapping[str, str] | None = None) -> Page:
        """Fetch a page into memory, with retries."""
        return self.retrying(url, lambda: self.get_once(url, headers))

    def get_once(self, url: str, headers: Mapping[str, str] | None = None, timeout: float = 0) -> Page:
        """Fetch a page into memory, without retries."""
        with self.open(url, {"Accept-Encoding": "gzip", **(headers or {})}, timeout=timeout) as response:
            return Page(str(response.url), self.body(response, limits.PAGE_BYTES))

    def body(self, response: "httpx.Response", most: int) -> bytes:
        """Read a response's body, and raise `TransferError` if it is longer than `most` bytes."""
        # httpx decompresses each read in full. With a single layer of gzip, that size is bounded.
        if response.headers.get("Content-Encoding", "").lower() not in ("", "identity", "gzip"):
            raise TransferError("it answers in an encoding that was not asked for")
        chunks, size = [], 0
        for chunk in self.watched(response.iter_bytes()):
            if (size := size + len(chunk)) > most:
                raise TransferError(
                    f"it sends more than {limits.format_size(most)}, the limit for this answer"
                )
            chunks.append(chunk)
        return b"".join(chunks)

    def watched(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Pass chunks through, and raise a retryable `TransferError` if the transfer stalls."""
        since, received = time.monotonic(), 0
        for chunk in chunks:
            yield chunk
            if (received := received + len(chunk)) >= LEAST_BYTES:
                since, received = time.monotonic(), 0
            elif (waited := time.monotonic() - since) > 2 * self.settings.timeout:
                raise TransferError(f"it stalled, with {received} bytes in {waited:.1f} s", retryable=True)

    def size_of(self, url: str) -> int | None:
        """Return a file's size for a report, from one quick HEAD request, or None if it is unknown."""
        with suppress(TransferError, OSError, KeyError, ValueError):
            if path := local_path(self.settings.rewritten(url)):
                return os.path.getsize(path)
            with self.open(url, {"Accept-Encoding": "identity"}, "HEAD", timeout=5) as response:
                return int(response.headers["Content-Length"])
        return None

    def probe_failure(self, url: str) -> str | None:
        """Return why a URL cannot be downloaded, or None if it can. This tries once and reads no body."""
        if path := local_path(self.settings.rewritten(url)):
            return None if os.path.isfile(path) else "there is no such file"
        try:
            with self.open(url, timeout=5) as response:
                is_page = response.headers.get("Content-Type", "").startswith("text/html")
                return "it sends a web page, perhaps one to log in" if is_page else None
        except TransferError as error:
            return str(error)

    @contextmanager
    def open(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        method: str = "GET",
        timeout: float = 0,
        body: Iterable[bytes] | None = None,
    ) -> Iterator["httpx.Response"]:
        """Send one request and yield the response.

        Failures become `TransferError`, even in reading the body.
        """
        if self.settings.offline:
            raise TransferError("tfrecipe was told to stay offline")
        import httpx

        url, timeout = self.settings.rewritten(url), timeout or self.settings.timeout
        timeouts = httpx.Timeout(timeout, connect=timeout / 3)
        try:
            url, headers = self.credentials.taken_from(url, headers or {})
            with self._ensure_client().stream(
                method, url, headers=headers, timeout=timeouts, content=body, follow_redirects=body is None
            ) as response:
                if not response.is_success:
                    status = response.status_code
                    reason = f"HTTP {status} {response.reason_phrase}".strip()
                    wait = _seconds(response.headers.get("Retry-After", ""))
                    if wait > LONGEST_WAIT:
                        reason += f"; it asks for a pause of {wait:.0f} s"
                    failure = TransferError(reason, status in _RETRYABLE_STATUSES, wait, status)
                    failure.challenge = response.headers.get("WWW-Authenticate", "")
                    failure.challenger = str(response.url)
                    raise failure
                yield response
        except httpx.ConnectTimeout as error:
            # Not retryable: the kernel has already retried, and a firewall will keep dropping packets.
            raise TransferError(f"no connection within {timeout / 3:.0f} s") from error
        except httpx.TimeoutException as error:
            raise TransferError(f"no answer within {timeout:g} s", retryable=True) from error
        except (httpx.NetworkError, httpx.RemoteProtocolError) as error:
            reason = str(error) or "the connection broke"
            raise TransferError(reason, retryable="CERTIFICATE_VERIFY_FAILED" not in reason) from error
        except httpx.TooManyRedirects as error:
            raise TransferError("it redirects in a loop, as a site that wants a login may") from error
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, BadAddressError) as error:
            raise TransferError(str(error)) from error

    def _ensure_client(self) -> "httpx.Client":
        import httpx

        from tfrecipe.net.tls import client_context

        with self._opening:
            if self._client is None:
                try:
                    self._client = httpx.Client(
                        verify=client_context(),
                        follow_redirects=True,
                        headers={"User-Agent": "tfrecipe"},
                        event_hooks={
                            "request": [self.credentials.authorize],
                            "response": [_drop_redirects_body],
                        },
                    )
                except (ValueError, ImportError, httpx.InvalidURL) as error:
                    hint = "Set http_proxy, https_proxy and all_proxy to http://HOST:PORT, or unset them."
                    raise InputError("bad-proxy", redacted(f"cannot use the proxy: {error}"), hint) from error
            return self._client


def _drop_redirects_body(response: "httpx.Response") -> None:
    """Discard a redirect's body, which httpx would read into memory however long it is."""
    import httpx

    if response.has_redirect_location and response.headers.get("Content-Length") != "0":
        assert isinstance(response.stream, httpx.SyncByteStream)
        response.stream.close()
        response.stream = httpx.ByteStream(b"")
        response.headers.pop("Content-Encoding", None)


def _seconds(retry_after: str) -> float:
    from email.utils import parsedate_to_datetime

    if retry_after.isascii() and retry_after.strip().isdigit():
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
