"""Find out what Bazel tried to download while it had no network."""

import re
from collections.abc import Iterator, Sequence

from tfrecipe.sources.bazel.declarations import Declaration, downloads_of

# Field numbers in Bazel's workspace_log.proto. Each download event maps to its `integrity` field.
_CONTEXT, _URL, _SHA256 = 2, 1, 3
_DOWNLOAD_EVENTS = {4: 5, 5: 6}


def logged_downloads(log: bytes) -> Iterator[Declaration]:
    """Yield the downloads in an --experimental_workspace_rules_log_file.

    That log gives the URLs and hash even for downloads that other repositories declare.
    """
    position = 0
    while position < len(log):
        length, position = _varint(log, position)
        event = _fields(log[position : position + length])
        position += length
        name = re.search(r"[\w.~+-]*$", _text(event, _CONTEXT))
        for number, integrity in _DOWNLOAD_EVENTS.items():
            for download in map(_fields, event.get(number, ())):
                yield from downloads_of(
                    {
                        "name": name[0] if name else "",
                        "urls": [url.decode(errors="replace") for url in download.get(_URL, ())],
                        "sha256": _text(download, _SHA256) or _text(download, integrity),
                    }
                )


def mentioned_downloads(output: str, declared: Sequence[Declaration]) -> Iterator[Declaration]:
    """Yield the declarations whose repository or URLs appear in Bazel's errors."""
    missing = set(re.findall(r"no such package '@+([\w.~+-]+)//", output))
    words = set(re.split(r"[\s,\[\]'\"]+", output))
    by_url = [found for found in declared if any({url, f"{url}:"} & words for url in found.urls)]
    yield from by_url
    # Several repositories may declare one name, each with another version. The first wins.
    for declaration in declared:
        if declaration.name in missing - {found.name for found in by_url}:
            missing.remove(declaration.name)
            yield declaration


def _text(fields: dict[int, list[bytes]], number: int) -> str:
    return b"".join(fields.get(number, ())).decode(errors="replace")


def _fields(message: bytes) -> dict[int, list[bytes]]:
    """Parse the string and message fields of a protocol buffer. The events' other fields are all integers."""
    fields: dict[int, list[bytes]] = {}
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        value, position = _varint(message, position)
        if tag & 7 == 2:
            fields.setdefault(tag >> 3, []).append(message[position : position + value])
            position += value
    return fields


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    return 0, len(data)
