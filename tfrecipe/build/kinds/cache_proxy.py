"""Proxy Bazel's remote cache for a build, so that the sandbox needs no network and no credential.

The proxy passes on only requests for action results (`ac`) and file contents (`cas`), and only within the
build's own directory of the cache, its `space`. To Bazel, a cache that fails looks like an empty cache.
"""

import os
import re
import shutil
import socketserver
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import IO, Any

from tfrecipe.digest import hash_bytes
from tfrecipe.files import CHUNK
from tfrecipe.net.http import HttpClient, TransferError

# The oldest Bazels put neither `ac` nor `cas` in the path.
_FILE = re.compile(r"/+(?:(ac|cas)/)?([0-9a-f]{40}|[0-9a-f]{64})")
# A bucket that may not be listed answers 403 for a file that it lacks.
_MISSES = (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN)
_READ_ONLY = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.METHOD_NOT_ALLOWED)
# A build takes hours, so a cache that failed is tried again, but seldom enough to cost it little.
_BACKOFF_SECONDS = 300


class CacheProxy:
    """Forwards one build's cache requests to the remote cache, and counts the hits and uploads."""

    def __init__(self, url: str, space: str, upload: bool, network: HttpClient) -> None:
        self._url, self._space, self._upload, self._network = url, space, upload, network
        self.hits = self.uploads = 0
        self._paused_until = 0.0
        self._warned: set[str] = set()
        self._mutex = threading.Lock()

    def url_of(self, path: str) -> str | None:
        """Return the remote URL for a path that Bazel requests, or None if the path is no cache file."""
        if not (found := _FILE.fullmatch(path)):
            return None
        kind, name = found.groups()
        if kind == "ac":
            # Some servers ignore the folder, and would serve what another compiler made.
            name = hash_bytes(f"{self._space}/{name}".encode())
        return f"{self._url}{self._space}/{f'{kind}/' if kind else ''}{name}"

    def get(self, url: str, method: str, into: IO[bytes]) -> bool:
        """Download a file to `into`, and return whether the cache had it. A failure counts as a miss."""
        if time.monotonic() < self._paused_until:
            return False
        try:
            with self._network.open(url, method=method) as response:
                into.writelines(self._network.watched(response.iter_bytes()))
        except TransferError as error:
            if error.status not in _MISSES:
                self._back_off(error)
            return False
        with self._mutex:
            self.hits += _is_result(url)
        return True

    def put(self, url: str, content: IO[bytes], size: int) -> bool:
        """Upload a file if uploads are on, and return False only if this particular file was refused.

        Bazel must know that, so that it uploads no result that names the file.
        """
        if not self._upload or time.monotonic() < self._paused_until:
            return True
        try:
            chunks = iter(lambda: content.read(CHUNK), b"")
            with self._network.open(url, {"Content-Length": str(size)}, "PUT", body=chunks), self._mutex:
                self.uploads += _is_result(url)
        except TransferError as error:
            if error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                self._warn("refuses large files", error, "nginx takes them with `client_max_body_size 0`")
                return False
            if error.status in _READ_ONLY:
                self._upload = False
                self._warn("takes no uploads", error, "to only read it, set bazel_remote_upload = false")
            else:
                self._back_off(error)
        return True

    def _back_off(self, error: TransferError) -> None:
        self._paused_until = time.monotonic() + _BACKOFF_SECONDS
        self._warn("cannot be used", error, "the build goes on without it")

    def _warn(self, trouble: str, error: TransferError, advice: str) -> None:
        with self._mutex:
            if trouble not in self._warned:
                self._warned.add(trouble)
                self._network.reporter.warn(f"Bazel's remote cache {trouble} ({error}); {advice}")

    @contextmanager
    def listening(self, socket: Path, spool: Path) -> Iterator[str]:
        """Serve on a Unix socket, and yield a short path to it for this machine's processes.

        A socket's path may have only 107 bytes.
        """
        folder = os.open(socket.parent, os.O_RDONLY)
        short = f"/proc/{os.getpid()}/fd/{folder}/{socket.name}"
        try:
            with _Server(short, _Handler, bind_and_activate=False) as server:
                server.proxy, server.spool = self, spool
                server.server_bind()
                socket.chmod(0o600)  # whoever connects acts with this user's credentials
                server.server_activate()
                threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
                try:
                    yield short
                finally:
                    server.shutdown()
        finally:
            socket.unlink(missing_ok=True)
            os.close(folder)


def _is_result(url: str) -> bool:
    return url.split("/")[-2] == "ac"


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    # Bazel opens up to a hundred connections at once.
    request_queue_size = 256
    proxy: CacheProxy
    spool: Path

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Drop the connection silently. Bazel reports that and carries on."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: _Server

    def do_GET(self) -> None:
        # Download the whole file before answering, so that a broken transfer is a plain miss.
        with self._spooled() as content:
            url = self.server.proxy.url_of(self.path)
            if not (url and self.server.proxy.get(url, self.command, content)):
                return self._answer(HTTPStatus.NOT_FOUND)
            self._answer(HTTPStatus.OK, content.tell())
            content.seek(0)
            return shutil.copyfileobj(content, self.wfile, CHUNK)

    do_HEAD = do_GET

    def do_PUT(self) -> None:
        size = int(self.headers["Content-Length"])
        with self._spooled() as content:
            while left := size - content.tell():
                if not content.write(self.rfile.read(min(left, CHUNK))):
                    raise ConnectionError
            content.seek(0)
            url = self.server.proxy.url_of(self.path)
            taken = url and self.server.proxy.put(url, content, size)
        self._answer(HTTPStatus.OK if taken else HTTPStatus.FORBIDDEN)

    def _spooled(self) -> "tempfile.SpooledTemporaryFile[bytes]":
        return tempfile.SpooledTemporaryFile(4 * CHUNK, dir=str(self.server.spool))

    def _answer(self, status: HTTPStatus, size: int = 0) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(size))
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
