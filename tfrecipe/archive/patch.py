"""Apply unified diffs. A hunk may have moved, but its context must match unless fuzz is allowed."""

import os
import stat
from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from tfrecipe.archive.errors import ArchiveError
from tfrecipe.archive.paths import followed, parts_of
from tfrecipe.archive.unified_diff import DiffError, FileDiff, Hunk, parse_diffs, split_lines
from tfrecipe.archive.writer import TreeWriter, check_link
from tfrecipe.errors import BuildError
from tfrecipe.files import walk

_REMAKE = "Make the patch again against this version of the source, or allow `fuzz = 1`."
_REMOVE = "Remove the patch from the recipe."
_STRIP = "Check the patch's `strip`: it is 1 for names like a/file, and 0 for plain ones."


class _File(NamedTuple):
    content: bytes
    mode: int


class _PatchError(Exception):
    def __init__(self, message: str, hint: str, code: str = "patch-failed") -> None:
        self.message, self.hint, self.code = message, hint, code


def apply_patch(root: Path, patch: bytes, name: str, strip: int = 1, fuzz: int = 0) -> None:
    """Apply a patch to `root` in place. If any hunk fails, raise `BuildError` and change nothing."""
    tree = _Tree(root)
    try:
        diffs = parse_diffs(patch)
        if not diffs:
            raise _PatchError(
                "it holds no unified diff", "Make it with `diff -u` or `git diff`.", "patch-empty"
            )
        for diff in diffs:
            _apply_diff(tree, diff, strip, fuzz)
        if not tree.changes():
            files = ", ".join(tree.edited)
            raise _PatchError(f"it changes nothing in {files}", _REMOVE, "patch-empty")
        tree.save()
    except _PatchError as error:
        raise BuildError(error.code, f"patch {name}: {error.message}", error.hint) from None
    except (DiffError, ArchiveError) as error:
        raise BuildError("patch-failed", f"patch {name}: {error}", "Make the patch again.") from None


class _Tree:
    """This is a folder with edits that are not saved yet. None stands for an absent file."""

    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.realpath(root))
        self.edited: dict[str, _File | None] = {}

    def get(self, name: str) -> _File | None:
        return self.edited[name] if name in self.edited else self.saved(name)

    def saved(self, name: str) -> _File | None:
        path = self._place(name)
        if path.is_symlink():
            return _File(os.fsencode(os.readlink(path)), stat.S_IFLNK)
        return _File(path.read_bytes(), _git_mode(path.stat().st_mode)) if path.is_file() else None

    def _place(self, name: str) -> Path:
        *folders, last = parts_of(name) or [""]
        return self.root.joinpath(*followed(self.root, "/".join(folders)), last)

    def changes(self) -> dict[str, _File | None]:
        return {name: file for name, file in self.edited.items() if file != self.saved(name)}

    def save(self) -> None:
        changes = self.changes()
        gone = {self._place(name) for name, file in changes.items() if file is None}
        self._check({name: file for name, file in changes.items() if file}, gone)
        for path in gone:
            path.unlink()
            while (path := path.parent) != self.root and not any(path.iterdir()):
                path.rmdir()
        writer = TreeWriter(self.root)
        for name, file in changes.items():
            if file and stat.S_ISLNK(file.mode):
                writer.symlink(name, os.fsdecode(file.content))
            elif file:
                writer.file(name, BytesIO(file.content), bool(file.mode & stat.S_IXUSR))

    def _check(self, written: dict[str, _File], gone: set[Path]) -> None:
        """Refuse what the writer would, before anything has changed."""
        places = {self._place(name): name for name in written}
        for path, name in places.items():
            if stat.S_ISLNK(written[name].mode):
                check_link(name, os.fsdecode(written[name].content))
            above = takewhile(lambda folder: folder != self.root, path.parents)
            blocked = any(up in places or (up.is_file() and up not in gone) for up in above)
            if not blocked and path.is_dir() and not path.is_symlink():
                inner = {
                    Path(entry.path) for _, entry in walk(path) if not entry.is_dir(follow_symlinks=False)
                }
                blocked = not inner or not inner <= gone
            if blocked:
                raise ArchiveError(f"{name} needs one name to be both a file and a folder")


def _git_mode(mode: int) -> int:
    if stat.S_ISLNK(mode):
        return stat.S_IFLNK
    return stat.S_IFREG | (0o755 if mode & stat.S_IXUSR else 0o644)


def _strip_name(name: str | None, strip: int) -> str | None:
    if name is None:
        return None
    parts = name.replace("//", "/").split("/")[strip:]
    return os.path.normpath("/".join(parts)) if parts else ""


def _apply_diff(tree: _Tree, diff: FileDiff, strip: int, fuzz: int) -> None:
    old, new = _strip_name(diff.old, strip), _strip_name(diff.new, strip)
    if not (old or new):
        raise _PatchError(f"stripping {strip} leaves nothing of the name {diff.new or diff.old}", _STRIP)
    if diff.mode is not None and stat.S_IFMT(diff.mode) not in (stat.S_IFREG, stat.S_IFLNK):
        raise _PatchError(f"{new} is a submodule, which a patch cannot change", "Pin another `rev`.")
    if old is not None and new is not None and not (diff.moved or diff.copied):
        # Plain diffs name one file twice, as file.orig and file.
        old = new = new if new and (tree.get(new) or not old or not tree.get(old)) else old
        if not tree.get(new) and [(hunk.start, _side(hunk, b"-")) for hunk in diff.hunks] == [(0, [])]:
            old = None
    # A copy is of the file as it was, though an earlier diff of this patch may have changed it.
    before = _File(b"", _git_mode(0)) if not old else (diff.copied and tree.saved(old)) or tree.get(old)
    if before is None:
        if new is None or (diff.moved and tree.get(new)):
            raise _PatchError(
                f"{old} is already gone: the patch is already applied", _REMOVE, "patch-applied"
            )
        raise _PatchError(f"{old} is not in the source{_first_hunk(diff)}", _STRIP)
    content = _apply_hunks(before.content, diff.hunks, fuzz, old or new or "")
    if new and new != old and (existing := tree.get(new)):
        if existing.content == content:
            raise _PatchError(f"{new}{_first_hunk(diff)}: it is already applied", _REMOVE, "patch-applied")
        raise _PatchError(f"{new}{_first_hunk(diff)}: the file to be created is there already", _REMAKE)
    if old and (new is None or diff.moved):
        if new is None and content:
            raise _PatchError(f"{old}{_first_hunk(diff)}: the file to be deleted holds other lines", _REMAKE)
        tree.edited[old] = None
    if new:
        tree.edited[new] = _File(content, before.mode if diff.mode is None else _git_mode(diff.mode))


def _first_hunk(diff: FileDiff) -> str:
    return f", hunk 1 ({diff.hunks[0].header})" if diff.hunks else ""


def _side(hunk: Hunk, sign: bytes) -> list[bytes]:
    """Return a hunk's old lines for the sign "-", or its new lines for "+"."""
    return [_bare(line[1:]) for line in hunk.lines if line[:1] in (b" ", sign)]


def _bare(line: bytes) -> bytes:
    """Turn a CRLF ending into LF, so that lines match whichever they have."""
    return line[:-2] + b"\n" if line.endswith(b"\r\n") else line


def _apply_hunks(content: bytes, hunks: list[Hunk], fuzz: int, name: str) -> bytes:
    lines = split_lines(content)
    bare = [_bare(line) for line in lines]
    result: list[bytes] = []
    done = drift = 0
    for number, hunk in enumerate(hunks, 1):
        where = f"{name}, hunk {number} ({hunk.header})"
        expected = hunk.start + drift
        exact = _find(bare, hunk, b"-", expected, done, _anchors(hunk))
        applied = _find(bare, hunk, b"+", expected, done, _anchors(hunk)) if _side(hunk, b"+") else None
        # The old lines may also stand elsewhere in the file, so the nearer match decides.
        if applied is not None and (exact is None or abs(applied - expected) < abs(exact - expected)):
            raise _PatchError(f"{where}: it is already applied", _REMOVE, "patch-applied")
        options = [(hunk, exact)] if exact is not None else _fuzzy_matches(bare, hunk, fuzz, expected, done)
        fitting, at = next(iter(options), (hunk, None))
        if at is None:
            raise _PatchError(f"{where}: {_mismatch(bare, hunk, expected)}", _REMAKE)
        result += lines[done:at]
        done, drift = at, at - fitting.start
        result += _new_lines(fitting, lines, at)
        done += len(_side(fitting, b"-"))
    return b"".join(result + lines[done:])


def _context(lines: Sequence[bytes]) -> int:
    """Count the context lines at the start of `lines`."""
    return len(list(takewhile(lambda line: line[:1] == b" ", lines)))


def _anchors(hunk: Hunk) -> tuple[bool, bool]:
    """Return whether a hunk must match at the file's start, and whether at its end.

    Only the ends of a file cut context short, so uneven context shows where the hunk belongs.
    """
    before, after = _context(hunk.lines), _context(hunk.lines[::-1])
    return before < after and hunk.start == 0, after < before


def _find(
    lines: list[bytes], hunk: Hunk, sign: bytes, expected: int, first: int, anchors: tuple[bool, bool]
) -> int | None:
    """Return the line nearest to `expected` at which one side of the hunk matches."""
    wanted = _side(hunk, sign)
    last = len(lines) - len(wanted)
    places = range(max(first, last if anchors[1] else 0), (min(0, last) if anchors[0] else last) + 1)
    if not wanted:
        return expected if expected in places else None
    found = (at for at in places if lines[at] == wanted[0] and lines[at : at + len(wanted)] == wanted)
    return min(found, key=lambda at: abs(at - expected), default=None)


def _fuzzy_matches(
    lines: list[bytes], hunk: Hunk, fuzz: int, expected: int, first: int
) -> Iterator[tuple[Hunk, int | None]]:
    """Yield the hunk with less and less of its outer context, and the line where each version matches."""
    before, after = _context(hunk.lines), _context(hunk.lines[::-1])
    for ignored in range(1, min(fuzz, max(before, after)) + 1):
        head, tail = min(ignored, before), min(ignored, after)
        shorter = Hunk(hunk.header, hunk.start + head, hunk.lines[head : len(hunk.lines) - tail])
        if (at := _find(lines, shorter, b"-", expected + head, first, (False, False))) is not None:
            yield shorter, at


def _new_lines(hunk: Hunk, lines: list[bytes], at: int) -> Iterator[bytes]:
    """Yield the hunk's new lines. Context keeps the file's line endings, and added lines adopt them."""
    old = [line[1:] for line in hunk.lines if line[:1] != b"+"]
    found = lines[at : at + len(old)]
    converted = [line for line, meant in zip(found, old, strict=True) if line != meant]
    remaining = iter(found)
    for line in hunk.lines:
        if line[:1] != b"+":
            kept = next(remaining)
            if line[:1] == b" ":
                yield kept
        elif converted and line.endswith(b"\n"):
            yield _bare(line[1:])[:-1] + (b"\r\n" if converted[0].endswith(b"\r\n") else b"\n")
        else:
            yield line[1:]


def _mismatch(lines: list[bytes], hunk: Hunk, expected: int) -> str:
    for index, wanted in enumerate(_side(hunk, b"-"), max(expected, 0)):
        if index >= len(lines):
            return f"it does not fit: the file ends before the line {_quoted(wanted)}"
        if lines[index] != wanted:
            return f"it does not fit: line {index + 1} is {_quoted(lines[index])}, not {_quoted(wanted)}"
    return "it does not fit: its context is cut short, as if the file ended there"


def _quoted(line: bytes) -> str:
    return repr(line.decode(errors="replace")[:120])
