"""Stands between a build and Bazel's remote cache, so that the sandbox needs no network and no credential.

It passes on only requests for the cache's two kinds of file, and only within one space. To Bazel, a cache
that is in trouble looks like an empty one.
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

# The oldest Bazels name no kind.
_FILE = re.compile(r"/+(?:(ac|cas)/)?([0-9a-f]{40}|[0-9a-f]{64})")
# A bucket that may not be listed answers 403 for a file that it lacks.
_MISSES = (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN)
_READ_ONLY = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.METHOD_NOT_ALLOWED)
# A build takes hours, so a cache that failed is tried again, but seldom enough to cost it little.
_REST_SECONDS = 300


class Relay:
    def __init__(self, url: str, space: str, upload: bool, network: HttpClient) -> None:
        self._url, self._space, self._upload, self._network = url, space, upload, network
        self.hits = self.uploads = 0
        self._resting_until = 0.0
        self._warned: set[str] = set()
        self._changing = threading.Lock()

    def url_of(self, path: str) -> str | None:
        if not (found := _FILE.fullmatch(path)):
            return None
        kind, name = found.groups()
        if kind == "ac":
            # Some servers ignore the folder, and would serve what another compiler made.
            name = hash_bytes(f"{self._space}/{name}".encode())
        return f"{self._url}{self._space}/{f'{kind}/' if kind else ''}{name}"

    def get(self, url: str, method: str, into: IO[bytes]) -> bool:
        if time.monotonic() < self._resting_until:
            return False
        try:
            with self._network.open(url, method=method) as response:
                into.writelines(self._network.watched(response.iter_bytes()))
        except TransferError as error:
            if error.status not in _MISSES:
                self._rest(error)
            return False
        with self._changing:
            self.hits += _is_result(url)
        return True

    def put(self, url: str, content: IO[bytes], size: int) -> bool:
        """False if just this file was refused, which Bazel must know so as to upload no result naming it."""
        if not self._upload or time.monotonic() < self._resting_until:
            return True
        try:
            chunks = iter(lambda: content.read(CHUNK), b"")
            with self._network.open(url, {"Content-Length": str(size)}, "PUT", body=chunks), self._changing:
                self.uploads += _is_result(url)
        except TransferError as error:
            if error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                self._warn("refuses large files", error, "nginx takes them with `client_max_body_size 0`")
                return False
            if error.status in _READ_ONLY:
                self._upload = False
                self._warn("takes no uploads", error, "to only read it, set bazel_remote_upload = false")
            else:
                self._rest(error)
        return True

    def _rest(self, error: TransferError) -> None:
        self._resting_until = time.monotonic() + _REST_SECONDS
        self._warn("cannot be used", error, "the build goes on without it")

    def _warn(self, trouble: str, error: TransferError, advice: str) -> None:
        with self._changing:
            if trouble not in self._warned:
                self._warned.add(trouble)
                self._network.reporter.warn(f"Bazel's remote cache {trouble} ({error}); {advice}")

    @contextmanager
    def listening(self, socket: Path, spool: Path) -> Iterator[str]:
        """Yields a short name for the socket, for this machine's processes: one may have only 107 bytes."""
        folder = os.open(socket.parent, os.O_RDONLY)
        short = f"/proc/{os.getpid()}/fd/{folder}/{socket.name}"
        try:
            with _Server(short, _Handler, bind_and_activate=False) as server:
                server.relay, server.spool = self, spool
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
    relay: Relay
    spool: Path

    def handle_error(self, request: Any, client_address: Any) -> None:
        """The connection is dropped, which Bazel reports and gets over."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: _Server

    def do_GET(self) -> None:
        # Whole before any of it is passed on, so that a transfer that breaks is a plain miss.
        with self._spooled() as content:
            url = self.server.relay.url_of(self.path)
            if not (url and self.server.relay.get(url, self.command, content)):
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
            url = self.server.relay.url_of(self.path)
            taken = url and self.server.relay.put(url, content, size)
        self._answer(HTTPStatus.OK if taken else HTTPStatus.FORBIDDEN)

    def _spooled(self) -> "tempfile.SpooledTemporaryFile[bytes]":
        return tempfile.SpooledTemporaryFile(4 * CHUNK, dir=str(self.server.spool))

    def _answer(self, status: HTTPStatus, size: int = 0) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(size))
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
