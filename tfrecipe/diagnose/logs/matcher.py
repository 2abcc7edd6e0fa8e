"""Finds the cause of a failure in a log of any length, in one pass."""

from collections import defaultdict
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import attrs

from tfrecipe.diagnose.logs.patterns import Pattern, Values
from tfrecipe.diagnose.logs.prefilter import DIGITS, Prefilter
from tfrecipe.diagnose.logs.reader import blocks_of, without_codes
from tfrecipe.diagnose.logs.rules import ERROR, SYMPTOM, Rule, filled, knowledge

# How much of a line is looked at, on either side of what was found, and how much is quoted.
_REACH, _QUOTED = 2000, 1000
_MOST_OF_A_KIND = 8
_MOST_REMEMBERED = 20_000


@attrs.frozen(kw_only=True)
class Diagnosis:
    """`line` is the text of the log's line. `values` are the versions and names that were read from it."""

    code: str
    severity: str
    cause: str
    fix: str
    line: str
    line_number: int
    values: Values


@attrs.frozen
class Line:
    line: str
    line_number: int


@attrs.frozen
class Explanation:
    """`diagnoses` has the likeliest first. If none is an error, start reading at `first_error`."""

    diagnoses: list[Diagnosis]
    first_error: Line | None

    @property
    def errors(self) -> list[Diagnosis]:
        return [diagnosis for diagnosis in self.diagnoses if diagnosis.severity == ERROR]


class _Hit(NamedTuple):
    rule: Rule
    place: Line
    values: Values


def explain_log(stream: BinaryIO) -> Explanation:
    search = _Search()
    for block in blocks_of(stream):
        search.read(block)
    hits = _likeliest_first(search.hits, search.seen)
    known = any(hit.rule.severity == ERROR for hit in hits)
    return Explanation([_diagnosis(hit) for hit in hits], None if known else search.first_error)


def _likeliest_first(hits: list[_Hit], seen: set[Pattern]) -> list[_Hit]:
    by_line: dict[Line, _Hit] = {}
    for hit in hits:
        if hit.rule.holds(seen):
            by_line.setdefault(hit.place, hit)
    hits = sorted(by_line.values(), key=lambda hit: (hit.rule.severity != ERROR, hit.place.line_number))
    if any(hit.rule.severity == ERROR and hit.rule.rank != SYMPTOM for hit in hits):
        hits = [hit for hit in hits if hit.rule.rank != SYMPTOM]
    # Of the lines that say the same thing, the first one counts, in the words of the most telling.
    merged: dict[tuple[str, str | None], _Hit] = {}
    for hit in hits:
        key = hit.rule.code, hit.values.get(hit.rule.each or "")
        first = merged.setdefault(key, hit)
        if first.rule is hit.rule:
            merged[key] = first._replace(values=hit.values | first.values)
    return list(merged.values())


def _diagnosis(hit: _Hit) -> Diagnosis:
    return Diagnosis(
        code=hit.rule.code,
        severity=hit.rule.severity,
        cause=filled(hit.rule.cause, hit.values),
        fix=filled(hit.rule.fix, hit.values),
        line=hit.place.line,
        line_number=hit.place.line_number,
        values={
            name: value for name, value in hit.values.items() if name.rpartition("_")[0] not in hit.values
        },
    )


class _Search:
    def __init__(self) -> None:
        known = knowledge()
        self.hits: list[_Hit] = []
        self.seen: set[Pattern] = set()
        self.first_error: Line | None = None
        self._rules, self._errors = known.rules, known.errors
        self._conditions = {pattern for rule in known.rules for pattern in (*rule.also, *rule.without)}
        self._users: dict[Pattern, list[Rule]] = defaultdict(list)
        for rule in known.rules:
            for pattern in rule.lines:
                self._users[pattern].append(rule)
        # A pattern leaves this set when it has told all it can.
        self._open = {*self._users, *self._conditions, *self._errors}
        self._sieve = Prefilter(self._open)
        self._told: dict[Rule, set[object]] = defaultdict(set)
        # Lines that have been judged, less their digits.
        self._judged: set[int] = set()
        self._lines_before = 0

    def read(self, block: bytes) -> None:
        if suspects := self._sieve.suspects(block, self._open):
            self._search(without_codes(block), suspects)
        self._lines_before += block.count(b"\n")

    def _search(self, block: bytes, patterns: list[Pattern]) -> None:
        lowered = block.lower()
        found = [place for pattern in patterns for place in self._new_lines(pattern, block, lowered)]
        for start, end, pattern in sorted(found, key=lambda place: (place[0], place[2].text)):
            if pattern in self._open:
                self._judge(pattern, block[start:end], self._lines_before + block.count(b"\n", 0, start) + 1)

    def _new_lines(
        self, pattern: Pattern, block: bytes, lowered: bytes
    ) -> Iterator[tuple[int, int, Pattern]]:
        end, shapes = 0, set()
        while (at := lowered.find(pattern.trigger, end)) >= 0:
            floor, ceiling = max(at - _REACH, 0), at + _REACH
            start = block.rfind(b"\n", floor, at) + 1 or floor
            start = block.rfind(b"\r", start, at) + 1 or start
            end = newline if (newline := block.find(b"\n", at, ceiling)) >= 0 else ceiling
            end = back if (back := block.find(b"\r", at, end)) >= 0 else end
            line = block[start:end]
            shape = hash((pattern.text, line.translate(None, DIGITS)))
            if shape not in self._judged and shape not in shapes and pattern.match(_text(line)) is not None:
                shapes.add(shape)
                yield start, end, pattern
        if len(self._judged) > _MOST_REMEMBERED:
            self._judged.clear()
        self._judged |= shapes

    def _judge(self, pattern: Pattern, data: bytes, number: int) -> None:
        text, lowered = _text(data), data.lower()
        place = Line(_quoted(text.strip(), pattern), number)
        self.seen.add(pattern)
        taken_by = None
        for rule in self._rules if pattern in self._users else ():
            if (values := rule.match(text, lowered)) is not None:
                self._note(_Hit(rule, place, values))
                if not rule.is_conditional:
                    taken_by = rule
                    break
        if pattern in self._errors and not self.first_error and not self._is_harmless(text, lowered):
            self.first_error = place
            self._open.difference_update(self._errors)
        if pattern not in self._errors and self._is_spent(pattern, taken_by):
            self._open.discard(pattern)

    def _is_harmless(self, text: str, lowered: bytes) -> bool:
        return any(rule.severity != ERROR and rule.match(text, lowered) is not None for rule in self._rules)

    def _note(self, hit: _Hit) -> None:
        told = self._told[hit.rule]
        news = hit.values.get(hit.rule.each) if hit.rule.each else frozenset(hit.values)
        if news not in told and len(told) < _MOST_OF_A_KIND:
            told.add(news)
            self.hits.append(hit)

    def _is_spent(self, pattern: Pattern, taken_by: Rule | None) -> bool:
        users = self._users.get(pattern, [])
        return not users or (users == [taken_by] and not users[0].each)


def _text(line: bytes) -> str:
    return line.decode(errors="replace")


def _quoted(line: str, pattern: Pattern) -> str:
    """Of a very long line, the part around what was found."""
    if len(line) <= _QUOTED:
        return line
    start = max(line.lower().find(pattern.trigger.decode()) - _QUOTED // 2, 0)
    return ("…" if start else "") + line[start : start + _QUOTED] + "…"
