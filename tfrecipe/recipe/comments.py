"""Carries a TOML file's comments and blank lines over an edit.

To tomlkit, the comments above a table belong to the table before it. It therefore drops them with that
table, and adds that table's new keys below them.
"""

import difflib
import re
from typing import NamedTuple

_STRING = r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\])*+"|'[^']*+\''''
_LINE = re.compile(rf"""((?:{_STRING}|[^\n#"'])*+)(#[^\n]*)?\n""", re.S)


class _Line(NamedTuple):
    """A line that holds TOML. A string of several lines does not end it."""

    # The blank lines and comments between the line before and this one.
    above: str
    code: str
    comment: str
    # The header of the line's table, which tells equal lines in different tables apart.
    table: str

    @property
    def is_header(self) -> bool:
        return self.code.strip() == self.table


def with_comments_of(old: str, new: str) -> str:
    """Return the TOML of `new`, with each blank line and comment line of `old` where it stood.

    The only comment that is dropped is one at the end of a line that is removed.
    """
    (before, ending), (after, _) = _lines_of(old), _lines_of(new)
    gaps = [*(line.above for line in before), ending]
    was, now = ([(line.table, line.code.strip()) for line in lines] for lines in (before, after))
    text, held = [], ""
    for _, start, end, new_start, new_end in difflib.SequenceMatcher(None, was, now, False).get_opcodes():
        added = after[new_start:new_end]
        for index in range(start, end):
            if not added:
                held = _joined(held, gaps[index])
                continue
            line, comment = added.pop(0), before[index].comment
            kept = line.comment or (comment and (" " if line.code[-1].isspace() else "  ") + comment)
            text += [_joined(held, gaps[index]), line.code, kept, "\n"]
            held = ""
        for line in added:
            if line.is_header or not text:
                # Comments that follow a table with no blank line between them stay with that table.
                own, rest = (gaps[end], "") if end == len(before) else _split_at_blank(gaps[end])
                text += [_joined(held, own)]
                gaps[end], held = rest, ""
                if line.is_header and "".join(text[-4:]).strip() and not "".join(text[-4:]).endswith("\n\n"):
                    text += ["\n"]
            text += [line.code, line.comment, "\n"]
    last = _joined(held, gaps[-1])
    result = "".join(text) + (last if gaps[-1] or last.strip() else "")
    return result if old.endswith("\n") or not old else result.removesuffix("\n")


def _lines_of(text: str) -> tuple[list[_Line], str]:
    """Split valid TOML into its lines, and the blank lines and comments at its end."""
    lines, above, table, depth = [], "", "", 0
    for found in _LINE.finditer(text if text.endswith("\n") or not text else text + "\n"):
        code = found[1]
        if not code.strip():
            above += found[0]
            continue
        if not depth and code.lstrip().startswith("["):
            table = code.strip()
        bare = re.sub(_STRING, "", code, flags=re.S)
        depth += bare.count("[") - bare.count("]")
        lines.append(_Line(above, code, found[2] or "", table))
        above = ""
    return lines, above


def _joined(first: str, second: str) -> str:
    """Join the gaps on both sides of a removed line, without doubling a blank line."""
    return second if not first.strip() and second.startswith("\n") else first + second


def _split_at_blank(gap: str) -> tuple[str, str]:
    blank = re.search(r"^[ \t]*\n", gap, re.M)
    return (gap[: blank.start()], gap[blank.start() :]) if blank else ("", gap)
