"""Parses a TOML file, and finds the line on which each key stands."""

import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import attrs

from tfrecipe import limits
from tfrecipe.errors import InputError, redacted
from tfrecipe.text import display_path, pluralize, read_text

KeyPath = tuple[str | int, ...]

_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_ENDLESS_KEY = re.compile(rf"(?:^|[{{,\[])(?:{_KEY_PART}\.){{{8 * limits.NESTING}}}", re.MULTILINE)
# Finding a key's line may parse a long statement many times. Past these limits, an earlier line is reported.
_PLACING_EFFORT, _LINES_AHEAD = 10, 200


class NumberText(str):
    """A number with a decimal point, kept as written: version 1.10 is not 1.1."""


@attrs.frozen
class ValidationIssue:
    """Describes what is wrong with the value at one key."""

    key: KeyPath
    message: str
    # True if the issue is that some other key is absent.
    incomplete: bool = False


@attrs.frozen(slots=False)
class Document:
    """Holds a TOML file's text and parsed data, and maps its keys to lines."""

    path: Path
    text: str
    data: dict[str, Any]

    @classmethod
    def read(cls, path: Path, code: str) -> "Document":
        """Read and parse a TOML file. Raise `InputError` with the given `code` if that fails."""
        return cls.parse(path, read_text(path, code), code)

    @classmethod
    def parse(cls, path: Path, text: str, code: str) -> "Document":
        """Parse `text` as the content of `path`. Raise `InputError` with the given `code` if that fails."""
        try:
            # tomllib's time and memory grow with the square of a key's length.
            if _ENDLESS_KEY.search(text):
                raise RecursionError
            data = tomllib.loads(text, parse_float=NumberText)
            _check_nesting(data)
        except RecursionError:
            message = (
                f"{display_path(path)}: values are nested more than {limits.NESTING} deep, which is the limit"
            )
            raise InputError(code, message, "Check that this is the file you meant.") from None
        except tomllib.TOMLDecodeError as error:
            raise _syntax_error(path, text, str(error), code) from error
        except ValueError:
            raise InputError(
                code, f"{display_path(path)}: a number is too long", "Put it in quotes."
            ) from None
        return cls(path, text, data)

    def refuse_newer_format(self, newest: int, hint: str = "Upgrade tfrecipe.") -> None:
        """Raise `InputError` if the file's `format` is above `newest`.

        Call this before checking the keys, since a later format may have other keys.
        """
        written = self.data.get("format")
        if isinstance(written, int) and written > newest:
            message = (
                f"{display_path(self.path)} has format {written}, and this tfrecipe reads up to {newest}"
            )
            raise InputError("newer-format", message, hint)

    def find(self, key: KeyPath) -> tuple[int, int]:
        """Return how many leading parts of `key` this file has, and the line of the last such part."""
        folded = _folded(key)
        for length in range(len(key), 0, -1):
            if line := self._lines.get(folded[:length]):
                return length, line
        return 0, 1

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        # No TOML library keeps positions. But each statement is valid TOML by itself, so tomllib finds them.
        lines: dict[KeyPath, int] = {}
        table: KeyPath = ()
        array_lengths: Counter[KeyPath] = Counter()
        for first, statement, data in _statements(self.text):
            opening = statement[0].lstrip()
            if opening.startswith("["):
                table = _table_path(data, opening.startswith("[["), array_lengths)
                for length in range(1, len(table) + 1):
                    lines.setdefault(_folded(table[:length]), first)
            else:
                for key, offset in _place(data, table, statement, 0):
                    lines.setdefault(_folded(key), first + offset)
        return lines


def _check_nesting(data: dict[str, Any]) -> None:
    level: list[Any] = [data]
    for _ in range(limits.NESTING):
        values = (
            value for outer in level for value in (outer.values() if isinstance(outer, dict) else outer)
        )
        if not (level := [value for value in values if isinstance(value, dict | list)]):
            return
    raise RecursionError


def validation_error(
    code: str, issues: Iterable[ValidationIssue], documents: Sequence[Document], hint: str
) -> InputError:
    """Make one error that lists validation issues by file and line.

    Where several documents have a key, the issue is placed in the first of them.
    """
    placed = set()
    for issue in islice(issues, limits.REPORTED_ISSUES):
        document = max(documents, key=lambda document: document.find(issue.key)[0])
        placed.add(
            (
                display_path(document.path),
                document.find(issue.key)[1],
                redacted(dotted(issue.key)),
                redacted(issue.message),
            )
        )
    rows = sorted(placed)
    lines = [f"{file}:{line}: {key + ': ' if key else ''}{message}" for file, line, key, message in rows]
    if len(lines) > 1:
        at_least = "at least " if len(lines) == limits.REPORTED_ISSUES else ""
        lines = [f"{at_least}{pluralize(len(lines), 'fault')} in {display_path(documents[0].path)}:", *lines]
    details = [dict(zip(("file", "line", "key", "message"), row, strict=True)) for row in rows]
    return InputError(code, "\n  ".join(lines), hint, faults=details)


def dotted(key: KeyPath) -> str:
    """Format a key path, as in `components.cuda.urls[0]`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")


def _syntax_error(path: Path, text: str, complaint: str, code: str) -> InputError:
    if conflict := re.search(r"^<{7} ", text, re.MULTILINE):
        line = text.count("\n", 0, conflict.start()) + 1
        hint = "Finish the merge. For a lock, keep either side and run `tfrecipe lock`."
        return InputError(code, f"{display_path(path)}:{line}: the file holds merge-conflict markers", hint)
    place = re.search(r"at line (\d+)", complaint)
    line = int(place[1]) if place else text.rstrip().count("\n") + 1
    source = redacted(text.split("\n")[line - 1].strip()[:2000])[:200]
    hint = 'Correct the TOML syntax. Text needs straight quotes, as in version = "1.8.0".'
    if odd := re.search("[\u00a0\u200b\u2018\u2019\u201c\u201d]", source):
        hint = f"The line holds a {unicodedata.name(odd[0]).lower()}, as pasted text does. Type it anew."
    elif re.search("twice|overwrite", complaint):
        hint = "TOML takes each table and key once. Move this into the earlier one."
    elif source.startswith("```"):
        hint = "This line is a Markdown code fence, copied with the text. Remove it, and the last one."
    elif "\\" in source and re.search("escape|Unescaped|hex", complaint):
        hint = "A backslash is special in double quotes. Use single quotes, or / in a path."
    return InputError(code, f"{display_path(path)}:{line}: {complaint}\n  {source}", hint)


def _folded(key: KeyPath) -> KeyPath:
    return tuple(part.lower() if isinstance(part, str) else part for part in key)


def _statements(text: str) -> Iterator[tuple[int, list[str], dict[str, Any]]]:
    pending: list[str] = []
    effort = _PLACING_EFFORT * (len(text) + 100_000)
    for number, line in enumerate(text.split("\n"), 1):
        pending.append(line)
        if len(pending) > 1 and (not re.search(r"""[\]}]|'''|\"\"\"""", line) or line.endswith(",")):
            continue
        if (effort := effort - len(statement := "\n".join(pending))) < 0:
            return
        try:
            data = tomllib.loads(statement)
        except tomllib.TOMLDecodeError:
            continue
        yield number - len(pending) + 1, pending, data
        pending = []


def _table_path(header: Any, is_array: bool, array_lengths: Counter[KeyPath]) -> KeyPath:
    path: KeyPath = ()
    while isinstance(header, dict) and header:
        if path in array_lengths:
            path += (array_lengths[path] - 1,)
        ((name, header),) = header.items()
        path += (name,)
    if is_array:
        array_lengths[path] += 1
        path += (array_lengths[path] - 1,)
    return path


def _place(value: object, path: KeyPath, lines: list[str], offset: int) -> Iterator[tuple[KeyPath, int]]:
    """Yield the keys and items of one statement, each with the offset of the next line that contains it."""
    if isinstance(value, dict):
        for name, inner in value.items():
            offset = _next_line(lines, offset, name)
            yield (*path, name), offset
            yield from _place(inner, (*path, name), lines, offset)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            first = next(iter(item.values()), "") if isinstance(item, dict) else item
            while isinstance(first, list) and first:
                first = first[0]
            offset = _next_line(lines, offset, f'"{first}"', f"'{first}'")
            yield (*path, index), offset
            yield from _place(item, (*path, index), lines, offset)


def _next_line(lines: list[str], start: int, *spellings: str) -> int:
    later = range(start, min(len(lines), start + _LINES_AHEAD))
    return next((index for index in later if any(word in lines[index] for word in spellings)), start)
