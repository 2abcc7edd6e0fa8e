"""Reads the requirements in old packages' metadata, which pip accepted before it enforced PEP 440."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, Specifier, SpecifierSet
from packaging.version import VERSION_PATTERN

_NAME_AND_BOUNDS = re.compile(r"\s*([\w.-]+\s*(?:\[[^\]]*\])?)(.*)", re.ASCII | re.DOTALL)
_BOUND = re.compile(r"(===|[=!~<>]=|[<>])\s*([^\s,<>=!~]*)")
_LEADING_VERSION = re.compile(VERSION_PATTERN, re.VERBOSE | re.IGNORECASE)


def parse_requirement(text: str) -> Requirement:
    """Parse a requirement, repairing its bounds if need be. Raise `InvalidRequirement` if that fails."""
    with suppress(InvalidRequirement):
        return Requirement(text)
    head, semicolon, marker = text.partition(";")
    parts = _NAME_AND_BOUNDS.fullmatch(re.sub(r"\s#.*", "", head))
    if not parts or (bounds := _repaired(parts[2])) is None:
        raise InvalidRequirement(f"{text!r} is not a requirement")
    return Requirement(f"{parts[1]}{bounds}{semicolon if marker.strip() else ''}{marker}")


@cache
def admits_python(requires_python: str, version: str) -> bool:
    """Return whether a Requires-Python value admits a version. A value beyond repair does, as in pip."""
    for text in (requires_python, _repaired(requires_python, guess=False) or ""):
        with suppress(InvalidSpecifier):
            return SpecifierSet(text).contains(version)
    return True


def _repaired(bounds: str, guess: bool = True) -> str | None:
    """Rewrite bounds by PEP 440, or return None. Without `guess`, no exact version is inferred."""
    bounds = re.sub(r"""[()'"]""", "", bounds).strip()
    # PEP 345 lets a version stand alone, for all the releases that begin with it.
    if guess and re.fullmatch(r"\d+(\.\d+)*", bounds):
        return f"=={bounds}.*"
    if _BOUND.sub("", bounds).strip(", \t"):
        return None
    repaired = [bound for found in _BOUND.findall(bounds) for bound in _repaired_bound(*found)]
    return ",".join(bound for bound in repaired if guess or not bound.startswith("==="))


def _repaired_bound(operator: str, version: str) -> Iterator[str]:
    """Yield the valid bounds that say what an old one meant."""
    with suppress(InvalidSpecifier):
        yield str(Specifier(operator + version))
        return
    leading = _LEADING_VERSION.match(version)
    number = leading[0].partition("+")[0] if leading else None
    is_series = bool(number and re.fullmatch(r"[\d.]+", number) and re.search(r"(\*|\.[xX])$", version))
    if operator in ("==", "!="):
        if is_series:
            yield f"{operator}{number}.*"
        elif operator == "==" and version:
            yield f"==={version}"
    elif not number:
        # A word such as "dev" sorted below every numbered release, so it ruled none out as a lower bound.
        yield from ["<0"] if version and operator in ("<", "<=") else []
    elif operator == "~=":
        stem = (leading["release"] if leading else "").split(".")
        yield f">={number}"
        yield f"=={'.'.join(stem if is_series else stem[:-1] or stem)}.*"
    elif is_series:
        yield f"{'<' if operator.startswith('<') else '>='}{number}"
    else:
        yield operator + number
