"""Rewrites a file that a user owns, and keeps its links, permissions, encoding and line endings."""

import codecs
import difflib
import errno
import json
import os
import re
import stat
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tfrecipe.files import replace_atomically, sync_path, write_atomically

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_LINE_END = re.compile(r"(\r+\n?|\n)")
# The folder is closed or sticky, or the file is mounted by itself, as into a container.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EBUSY, errno.EROFS)


def rewrite_text(path: Path, text: str) -> None:
    """Write text as `rewrite` does, in the encoding and with the line endings that the file has."""
    before = path.read_bytes() if path.is_file() else b""
    mark = next((mark for mark in _BYTE_ORDER_MARKS if before.startswith(mark)), b"")
    encoding = _BYTE_ORDER_MARKS.get(mark) or json.detect_encoding(before)
    old = before.removeprefix(mark).decode(encoding, "replace")
    rewrite(path, mark + _with_line_endings_of(old, text).encode(encoding))


def _with_line_endings_of(old: str, text: str) -> str:
    """Give each unchanged line the ending that it had, and the other lines the file's usual one."""
    parts = _LINE_END.split(old)
    old_lines, old_endings = parts[:-1:2], parts[1::2]
    counts = Counter(old_endings or ["\n"])
    *lines, last = text.split("\n")
    endings = [counts.most_common(1)[0][0]] * len(lines)
    if len(counts) > 1:
        for was, now, size in difflib.SequenceMatcher(None, old_lines, lines).get_matching_blocks():
            endings[now : now + size] = old_endings[was : was + size]
    return "".join(line + ending for line, ending in zip(lines, endings, strict=True)) + last


def rewrite(path: Path, data: bytes) -> None:
    """Create a file, or change its content and nothing else. Symbolic links are followed.

    The change is atomic unless a new file would lose a hard link or the group, or cannot be made.
    """
    if path.exists() and not path.is_file():  # a pipe or a device, which must stay one
        path.write_bytes(data)
        return
    path = Path(os.path.realpath(path))
    if not path.exists():
        write_atomically(path, data)
        return

    def write(temporary: Path) -> None:
        # The old file may be private, so nobody else may open this one before it has that file's mode.
        temporary.touch(0o600, exist_ok=False)
        temporary.write_bytes(data)
        sync_path(temporary)
        if not copy_permissions(path, temporary) and os.access(path, os.W_OK):
            raise PermissionError(errno.EPERM, "cannot keep the group")

    if path.stat().st_nlink == 1:
        try:
            replace_atomically(path, write)
            return
        except OSError as error:
            if error.errno not in _CANNOT_REPLACE:
                raise
    _overwrite(path, data)


def _overwrite(path: Path, data: bytes) -> None:
    size = path.stat().st_size
    # Grow the file first, so that a full disk is met while the old content is whole.
    with path.open("ab") as file:
        try:
            with file:
                file.write(data[size:])
        except OSError:
            os.truncate(path, size)
            raise
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()
    sync_path(path)


def copy_permissions(old: Path, new: Path) -> bool:
    """Give `new` the mode, group and ACL of the file `old`, if there is one, and its owner where allowed.

    Return False if this user may not give it that group.
    """
    if not old.is_file():
        return True
    before = old.stat()
    if sys.platform != "win32":
        for owner in (-1, before.st_uid):
            # Only root may give a file away, and some file systems have no owners.
            with suppress(OSError):
                os.chown(new, owner, before.st_gid)
    if sys.platform == "linux":
        # An ACL is an extended attribute. One that the folder has handed down must not widen access.
        with suppress(OSError):
            os.removexattr(new, "system.posix_acl_access")
        with suppress(OSError):
            for name in os.listxattr(old):
                with suppress(OSError):
                    os.setxattr(new, name, os.getxattr(old, name))
    with suppress(PermissionError):  # some file systems have no modes
        new.chmod(stat.S_IMODE(before.st_mode))
    return new.stat().st_gid == before.st_gid
