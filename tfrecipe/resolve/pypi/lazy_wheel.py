"""Reads a remote file in parts, since a wheel's metadata is a few kilobytes of hundreds of megabytes."""

import io
from contextlib import suppress

from tfrecipe import limits
from tfrecipe.net.http import HttpClient, TransferError

_BLOCK = 1 << 18


class HttpRangeFile(io.RawIOBase):
    """Reads a remote file by HTTP range requests.

    Reading raises `TransferError` if the server serves no ranges.
    """

    def __init__(self, url: str, size: int, network: HttpClient) -> None:
        self._url, self._size, self._network = url, size, network
        self._position = 0

    @classmethod
    def open(cls, url: str, size: int, network: HttpClient) -> io.BufferedReader:
        """Open a remote file with a buffer, so that small reads share a request."""
        return io.BufferedReader(cls(url, size, network), _BLOCK)

    def readable(self) -> bool:
        """Return True, as `io` requires of a file that can be read."""
        return True

    def seekable(self) -> bool:
        """Return True, since a range request can start anywhere."""
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move the read position, without making a request."""
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        """Fill the buffer by a range request, and return the number of bytes read."""
        end = min(self._position + len(buffer), self._size)
        if end - self._position > limits.ZIP_LISTING_BYTES:
            raise TransferError("its listing is too long to be read in parts")
        if end <= self._position:
            return 0
        data = self._network.retrying(self._url, lambda: self._range(self._position, end))
        buffer[: len(data)] = data
        self._position = end
        return len(data)

    def _range(self, start: int, end: int) -> bytes:
        headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        with self._network.open(self._url, headers) as response:
            if (
                response.status_code != 206
                or len(data := self._network.body(response, end - start)) != end - start
            ):
                raise TransferError("the server does not serve ranges")
            return data


def remote_size(url: str, network: HttpClient) -> int | None:
    """Ask a server for a file's size, and return None if it does not say.

    This asks for one byte, since storage that signs its URLs for GET refuses HEAD.
    """

    def ask() -> int:
        with network.open(url, {"Range": "bytes=0-0", "Accept-Encoding": "identity"}) as response:
            if response.status_code != 206:
                return int(response.headers["Content-Length"])
            # Reading the byte lets the connection be used again.
            network.body(response, 1)
            return int(response.headers["Content-Range"].rpartition("/")[2])

    with suppress(TransferError, KeyError, ValueError):
        return network.retrying(url, ask)
    return None
