"""Read a log as blocks of whole lines in UTF-8, however it was saved."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import BinaryIO

from tfrecipe.archive.compression import decompressed
from tfrecipe.archive.errors import TruncatedError

# Small enough that a block's words stay in the processor's cache.
_BLOCK = 1 << 17
# A line longer than a block is cut, and this much of it is read twice.
_OVERLAP = 2048
# Colours and cursor movements, character sets, and the hyperlinks of newer compilers.
_ESCAPES = re.compile(rb"\x1b(?:\[[0-?]*[@-~]|\(B|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")


def blocks_of(stream: BinaryIO) -> Iterator[bytes]:
    """Yield a log as blocks of whole lines in UTF-8. Raise ValueError if its compressed data is damaged."""
    rest = b""
    for data in _as_utf8(_decompressed_blocks(stream)):
        data = rest + data
        if end := data.rfind(b"\n") + 1:
            data, rest = data[:end], data[end:]
        elif len(data) < _BLOCK:
            rest = data
            continue
        else:
            rest = data[-_OVERLAP:]
        yield data
    yield rest


def without_codes(data: bytes) -> bytes:
    """Remove terminal escape sequences, such as colour codes."""
    return _ESCAPES.sub(b"", data) if b"\x1b" in data else data


def _decompressed_blocks(stream: BinaryIO) -> Iterator[bytes]:
    # The log of a job that was killed is cut short, and is still worth reading.
    with suppress(TruncatedError):
        for data in decompressed(iter(lambda: stream.read(_BLOCK), b"")):
            yield from (data[start : start + _BLOCK] for start in range(0, len(data), _BLOCK))


def _as_utf8(pieces: Iterator[bytes]) -> Iterable[bytes]:
    first = next(pieces, b"")
    # Only a byte order mark counts: stray NULs are common in logs, and would pass for UTF-16.
    encoding = json.detect_encoding(first.replace(b"\0", b""))
    if encoding == "utf-8":
        return (piece.replace(b"\0", b"") for piece in chain([first], pieces))
    return (text.encode() for text in codecs.iterdecode(chain([first], pieces), encoding, "replace"))
