"""Explain why a download has the wrong hash, and undo a server's changes where the hash can confirm it."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from tfrecipe import limits
from tfrecipe.digest import Sha256, hash_bytes

HEAD_BYTES = 1 << 12
GZIP = b"\x1f\x8b"

_PAGE = re.compile(
    rb"(\s|<\?xml[^>]*>|<!--.*?-->)*+<(!doctype\s+html|html|head|body|meta|script|title)\b", re.I | re.S
)
_DIFF = re.compile(rb"^(diff --git |--- )|\AFrom [0-9a-f]{40} ", re.M)
_INDEX_LINE = re.compile(rb"^index ([0-9a-f]+)\.\.([0-9a-f]+)", re.M)
# Where GitHub, GitLab, Gitea, Bitbucket and Gitiles make an archive of a commit when it is asked for.
_GENERATED = re.compile(r"/(\+?archive|tarball|zipball|tar\.gz|get)/")
_LARGEST_RESTORED = limits.PATCH_BYTES // 16


def is_page(head: bytes) -> bool:
    """Return whether a file's first bytes look like an HTML page."""
    return bool(_PAGE.match(head.removeprefix(codecs.BOM_UTF8)))


def restored_patch(path: Path, expected: Sha256) -> bytes | None:
    """Recover a patch's pinned bytes, if only line endings or the length of git's short ids have changed."""
    if path.stat().st_size > _LARGEST_RESTORED or not _DIFF.search(received := path.read_bytes()):
        return None
    return next((patch for patch in _earlier_forms(received) if hash_bytes(patch) == expected), None)


def _earlier_forms(received: bytes) -> Iterator[bytes]:
    plain = received.replace(b"\r\n", b"\n")
    yield plain
    yield plain.replace(b"\n", b"\r\n")
    # A repository's short ids only ever grow.
    for length in range(7, 16):
        yield _INDEX_LINE.sub(lambda ids, n=length: b"index %s..%s" % (ids[1][:n], ids[2][:n]), received)  # type: ignore[misc]


def cause_of_mismatch(url: str, head: bytes) -> str:
    """Say why a download is probably not the pinned file, judging by its URL and first bytes."""
    if is_page(head):
        return "it sent a web page, perhaps one to log in"
    if not head:
        return "it sent an empty file"
    if head.startswith((GZIP, b"PK\3\4", b"BZh")) and _GENERATED.search(url):
        return (
            "the file is not the pinned one. Such archives are made on demand, and their bytes can change "
            "while their files do not; `git` with `rev` pins the files themselves"
        )
    if _DIFF.search(head):
        return "the patch is not the pinned one. One that a server makes can change; keep a copy, at `path`"
    return "the file is not the pinned one"
