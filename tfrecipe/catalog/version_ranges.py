"""Compares sets of versions, called spans. People name a stack loosely, so "6" stands for every 6.x.

A span is written as a range, or as several joined by " or ". A version covers its point releases,
in a bound too: "<=10.2" admits 10.2.89.
"""

import re
from collections.abc import Iterator
from functools import cache

from tfrecipe.versions import numbers

Point = tuple[int, ...]
# Half-open intervals.
Span = tuple[tuple[Point, Point], ...]

END: Point = (10**9,)
_BOUND = re.compile(r"(==|!=|~=|>=|<=|<|>|)(\d++(\.\d++)*+)([\w.+*-]*+)")
_WORDS = {">=": "{} or newer", "<=": "{} or older", "<": "below {}", ">": "above {}", "!=": "other than {}"}


@cache
def span(text: str) -> Span:
    """Parse a span into half-open intervals. Raise ValueError for any other text."""
    pieces: list[tuple[Point, Point]] = []
    for choice in text.split(" or "):
        common: Span = (((), END),)
        for operator, version in _bounds(choice):
            common = tuple(_shared(common, _admitted(operator, numbers(version))))
        pieces += common
    return tuple(pieces)


@cache
def within(inner: str, outer: str) -> bool:
    """Return whether each interval of the span `inner` lies inside an interval of `outer`."""
    return all(any(a <= low and high <= b for a, b in span(outer)) for low, high in span(inner))


@cache
def overlap(one: str, other: str) -> bool:
    """Return whether two spans have a version in common."""
    return any(_shared(span(one), span(other)))


def is_span(text: str) -> bool:
    """Return whether a text can be parsed as a span."""
    try:
        span(text)
    except ValueError:
        return False
    return True


def format_range(text: str) -> str:
    """Describe a span in plain words, such as "9.0 to 10.2" or "7 or newer"."""
    choices = []
    for choice in text.split(" or "):
        bounds = sorted(_bounds(choice), key=lambda bound: not bound[0].startswith(">"))
        if [operator for operator, _ in bounds] == [">=", "<="]:
            choices.append(f"{bounds[0][1]} to {bounds[1][1]}")
        else:
            choices.append(" and ".join(_WORDS.get(op, "{}").format(version) for op, version in bounds))
    return " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]])) or "any version"


def _bounds(choice: str) -> Iterator[tuple[str, str]]:
    for bound in filter(None, "".join(choice.split()).split(",")):
        if not (found := _BOUND.fullmatch(bound)):
            raise ValueError(f'{choice!r} is not a version such as "9.1" or a range such as ">=9,<10"')
        yield found[1], found[2] + found[4].removesuffix(".*")


def _admitted(operator: str, version: Point) -> Span:
    first, after = _trimmed(version), _next(version)
    return {
        ">=": ((first, END),),
        ">": (((*version, 0, 0, 0, 1), END),),
        "<": (((), first),),
        "<=": (((), after),),
        "!=": (((), first), (after, END)),
        "~=": ((first, _next(version[:-1] or version)),),
    }.get(operator, ((first, after),))


def _shared(one: Span, other: Span) -> Iterator[tuple[Point, Point]]:
    return ((max(a, c), min(b, d)) for a, b in one for c, d in other if max(a, c) < min(b, d))


def _next(version: Point) -> Point:
    return (*version[:-1], version[-1] + 1)


def _trimmed(version: Point) -> Point:
    """Drop trailing zeros, so that 9, 9.0 and 9.0.0 are one point."""
    return _trimmed(version[:-1]) if version[-1:] == (0,) else version
