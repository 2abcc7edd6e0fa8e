"""Parse unified diffs, plain or in git's format."""

import codecs
import os
import re

import attrs

_HUNK_HEADER = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_QUOTED = rb'"(?:[^"\\]|\\.)*"'
_ESCAPES = bytes.maketrans(b"abtnvfr", b"\a\b\t\n\v\f\r")


class DiffError(ValueError):
    """A diff is malformed, or has binary changes."""


@attrs.frozen
class Hunk:
    """A hunk is one `@@` section of a diff."""

    header: str
    # Where the old lines begin, counted from 0.
    start: int
    # Each line begins with " ", "-" or "+", and has its line ending if the file does.
    lines: tuple[bytes, ...]


@attrs.define
class FileDiff:
    """Holds a diff's changes to one file.

    `old` is None for a new file, and `new` is None for a deleted file. Names still have their a/ and b/.
    """

    old: str | None
    new: str | None
    mode: int | None = None
    moved: bool = False
    copied: bool = False
    hunks: list[Hunk] = attrs.Factory(list)


def normalized(patch: bytes) -> bytes:
    """Undo an editor's or a checkout's changes of encoding and line endings.

    The patch then hashes and applies the same everywhere.
    """
    if patch.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        patch = patch.decode("utf-16", "replace").encode()
    patch = patch.removeprefix(codecs.BOM_UTF8)
    # A diff of a CRLF file has CRs in its hunks only. A CR in a header means all lines were converted.
    if re.search(rb"^(diff |\+\+\+ ).*\r$", patch, re.MULTILINE):
        patch = patch.replace(b"\r\n", b"\n")
    return patch if patch.endswith(b"\n") else patch + b"\n"


def split_lines(data: bytes) -> list[bytes]:
    """Split at LF, keeping the endings. Unlike `splitlines`, treat a lone CR as content, as diff does."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def parse_diffs(patch: bytes) -> list[FileDiff]:
    """Parse a patch into one diff per file. Surrounding text, such as mail headers, is skipped."""
    lines = split_lines(normalized(patch))
    diffs: list[FileDiff] = []
    in_git_header = False
    index = 0
    while index < len(lines):
        line = lines[index].rstrip(b"\n")
        following = lines[index + 1] if index + 1 < len(lines) else b""
        index += 1
        if line.startswith(b"diff --git "):
            diffs.append(FileDiff(*_git_names(line.removeprefix(b"diff --git "))))
            in_git_header = True
        elif line.startswith(b"--- ") and following.startswith(b"+++ "):
            old, new = _header_name(line[4:]), _header_name(following[4:].rstrip(b"\n"))
            if not in_git_header:
                diffs.append(FileDiff(old, new))
            elif not (diffs[-1].moved or diffs[-1].copied):
                diffs[-1].old, diffs[-1].new = old, new
            in_git_header = False
            index += 1
        elif line.startswith(b"@@ -") and diffs:
            hunk, index = _read_hunk(lines, index - 1)
            diffs[-1].hunks.append(hunk)
            in_git_header = False
        elif line == b"GIT binary patch" or re.fullmatch(rb"Binary files .* differ", line):
            raise DiffError(f"line {index}: binary changes are not supported; add the file as a component")
        elif in_git_header:
            in_git_header = _read_git_header(line, diffs[-1])
    return diffs


def _read_git_header(line: bytes, diff: FileDiff) -> bool:
    """Apply one line of git's extended header to `diff`. Return False if the line is not part of it."""
    if found := re.fullmatch(rb"(new file|new|deleted file|old) mode ([0-7]{1,6})", line):
        if found[1] == b"new file":
            diff.old = None
        if found[1] == b"deleted file":
            diff.new = None
        if found[1].startswith(b"new"):
            diff.mode = int(found[2], 8)
    elif found := re.fullmatch(rb"(rename|copy) (from|to) (.+)", line):
        diff.moved, diff.copied = found[1] == b"rename", found[1] == b"copy"
        side = "old" if found[2] == b"from" else "new"
        # These lines lack the a/ that `strip` expects, and the first line is ambiguous for names with spaces.
        name, first_line_name = _unquote(found[3]), getattr(diff, side) or ""
        setattr(diff, side, name if first_line_name == name else f"a/{name}")
    else:
        return line.startswith((b"index ", b"similarity ", b"dissimilarity "))
    return True


def _git_names(names: bytes) -> tuple[str, str]:
    if found := re.fullmatch(b"(%s|[^ ]+) (%s|[^ ]+)" % (_QUOTED, _QUOTED), names):
        return _unquote(found[1]), _unquote(found[2])
    # Names with spaces: they are equally long unless the file moves, and then later lines give them.
    half = len(names) // 2
    return os.fsdecode(names[:half]), os.fsdecode(names[half + 1 :])


def _header_name(header: bytes) -> str | None:
    name, _, time = header.partition(b"\t")
    if not time and (dated := re.fullmatch(rb"(.*?[^ ]) +(\d{4}-\d\d-\d\d \d\d:.*)", name)):
        name, time = dated.groups()
    # `diff -N` marks an absent file by the time 0, in the local time zone.
    absent = re.fullmatch(rb"(1970-01-01|1969-12-31) (\d\d):(\d\d):00(?:\.0+)? ([-+])(\d\d)(\d\d)", time)
    if absent:
        minutes = int(absent[2]) * 60 + int(absent[3]) - (1440 if absent[1].startswith(b"1969") else 0)
        if minutes == int(absent[4] + b"1") * (int(absent[5]) * 60 + int(absent[6])):
            return None
    return None if name.rstrip() == b"/dev/null" else _unquote(name.rstrip())


def _unquote(name: bytes) -> str:
    if re.fullmatch(_QUOTED, name):
        name = re.sub(rb"\\([0-3][0-7]{2}|.)", _unescape, name[1:-1])
    return os.fsdecode(name)


def _unescape(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else escape[1].translate(_ESCAPES)


def _read_hunk(lines: list[bytes], index: int) -> tuple[Hunk, int]:
    header = _HUNK_HEADER.match(lines[index])
    if not header:
        raise DiffError(f"line {index + 1}: this hunk header is malformed")
    first, old_left, new_left = (int(number or 1) for number in header.groups())
    start = first - 1 if old_left else first
    body: list[bytes] = []
    while index + 1 < len(lines):
        line = lines[index + 1]
        if line.startswith(b"\\") and body:
            body[-1] = body[-1].removesuffix(b"\n")
        elif old_left <= 0 and new_left <= 0:
            # git's mail format ends with "-- ", and a plain diff goes on with the next file's "--- ".
            if line.startswith(b"+") or (line.startswith(b"-") and not re.match(rb"--(- | ?\n)", line)):
                old_left = -1
            break
        else:
            # Editors and mail strip the space from an empty line of context.
            line = b" " + line if line in (b"\n", b"\r\n") else line
            if line[:1] not in b" -+":
                break
            old_left -= line[:1] != b"+"
            new_left -= line[:1] != b"-"
            body.append(line)
        index += 1
    if old_left or new_left:
        raise DiffError(f"line {index + 1}: the hunk {header[0].decode()} has other line counts than it says")
    return Hunk(header[0].decode(), start, tuple(body)), index + 1
