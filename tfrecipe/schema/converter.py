"""Sets up the cattrs converter that recipes and locks share."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import attrs
import cattrs
from cattrs.cols import mapping_structure_factory
from cattrs.errors import (
    AttributeValidationNote,
    BaseValidationError,
    ForbiddenExtraKeysError,
    IterableValidationNote,
)
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn

from tfrecipe.schema.document import KeyPath, NumberText, ValidationIssue
from tfrecipe.schema.types import MAY_BE_NUMBERS, PARSERS, Capability, Name, ProjectPattern
from tfrecipe.text import suggestion

T = TypeVar("T")
Hook = Callable[[Any, Any], Any]

# A date after which releases are ignored, or false for none.
Cutoff = date | Literal[False] | None

# No value of these types holds a comma or a space, so one string can list several.
_WORDS = (Capability, Name, ProjectPattern)

converter = cattrs.Converter()


def structure(data: dict[str, Any], cls: type[T]) -> tuple[T | None, list[ValidationIssue]]:
    """Convert TOML data to `cls`, and return the value with the validation issues.

    Invalid parts are left out of the value, so that later checks can add their issues too. The value is None
    if the rest is not enough to make one.
    """
    issues: list[ValidationIssue] = []
    while True:
        try:
            return converter.structure(data, cls), issues
        except BaseValidationError as error:
            found = list(_issues(error, ()))
        # Errors of later rounds are only the effect of leaving invalid values out.
        issues = issues or found
        data = copy.deepcopy(data)
        # Remove the last items first, so that the indexes of the others stay valid.
        ordered = sorted(found, key=lambda issue: [(isinstance(p, str), p) for p in issue.key], reverse=True)
        if not [issue for issue in ordered if _remove(data, issue.key)]:
            return None, issues


def unstructure(value: object) -> Any:
    """Convert a value to plain data.

    Defaults are left out, so that a new optional field changes no lock and no key.
    """
    return converter.unstructure(value)


def register_kinds(union: Any, kinds: Mapping[str, type], default: str | None = None) -> None:
    """Read `union` as the class that its `kind` key names."""

    def structure_kind(value: object, _: object) -> Any:
        table = dict(_expect(value, dict, "a table"))
        kind = table.pop("kind", default)
        if not isinstance(kind, str) or kind not in kinds:
            raise _KeyedError("kind", f"unknown kind {kind!r}{suggestion(str(kind), kinds)}")
        return converter.structure(table, kinds[kind])

    names = {cls: kind for kind, cls in kinds.items()}

    def is_union(cls: Any) -> bool:
        return cls in (union, union | None)

    converter.register_structure_hook_func(is_union, structure_kind)
    converter.register_unstructure_hook_func(
        is_union, lambda value: value and {"kind": names[type(value)], **unstructure(value)}
    )


class _KeyedError(ValueError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def _issues(error: BaseException, path: KeyPath) -> Iterator[ValidationIssue]:
    if isinstance(error, BaseValidationError):
        for inner in error.exceptions:
            yield from _issues(inner, (*path, *_noted_key(inner)))
    elif isinstance(error, ForbiddenExtraKeysError):
        for key in sorted(error.extra_fields):
            yield ValidationIssue((*path, key), f"unknown key{suggestion(key, attrs.fields_dict(error.cl))}")
    elif isinstance(error, _KeyedError):
        yield ValidationIssue((*path, error.key), str(error))
    elif isinstance(error, KeyError):
        yield ValidationIssue(path, "this key is required")
    elif isinstance(error, ValueError):
        yield ValidationIssue(path, str(error))
    else:
        raise error


def _noted_key(error: BaseException) -> KeyPath:
    for note in getattr(error, "__notes__", ()):
        if isinstance(note, AttributeValidationNote):
            return (note.name,)
        if isinstance(note, IterableValidationNote):
            return (note.index,)
    return ()


def _remove(data: Any, key: KeyPath) -> bool:
    """Remove the value at `key`, or else the deepest value on the way there.

    Return whether any was removed.
    """
    parent, last = None, None
    for part in key:
        in_list = isinstance(data, list) and isinstance(part, int) and part < len(data)
        if not in_list and not (isinstance(data, dict) and part in data):
            break
        parent, last, data = data, part, data[part]
    if parent is not None:
        del parent[last]
    return parent is not None


_TOML_NAMES = {dict: "a table", list: "a list", bool: "true or false", str: "text"}


def _expect(value: Any, cls: type[T], expected: str) -> T:
    if type(value) is not cls:
        found = _TOML_NAMES.get(type(value), "a date" if isinstance(value, date) else "a number")
        raise ValueError(f"expected {expected}, found {found}")
    return value


def _text(cls: object, value: object, _: object) -> str:
    if cls in MAY_BE_NUMBERS and type(value) in (int, NumberText):
        value = str(value)
    text = _expect(value, str, "text in quotes")
    if "\0" in text:
        raise ValueError("the text holds a NUL character")
    return PARSERS[cls](text)


def _count(value: object, _: object) -> int:
    if isinstance(value, str) and re.fullmatch(r" *[0-9]{1,18} *", value):
        value = int(value)
    if not 0 <= (number := _expect(value, int, "a whole number")) < 1 << 63:
        raise ValueError("expected a number that is neither negative nor beyond 64 bits")
    return number


def _cutoff(value: object, _: object) -> Cutoff:
    if value is False:
        return False
    try:
        return datetime.fromisoformat(str(value)).date()
    except ValueError:
        raise ValueError("expected a date such as 2018-06-01, or false") from None


def _is_generic(origin: type, cls: object) -> bool:
    return get_origin(cls) is origin


def _table_hook(cls: type) -> Hook:
    hook: Hook = make_dict_structure_fn(cls, converter, _cattrs_forbid_extra_keys=True)
    return lambda value, _: hook(_expect(value, dict, "a table"), cls)


def _mapping_hook(cls: Any) -> Hook:
    # Not gen_structure_mapping, which would register its hook in place of this one.
    hook = mapping_structure_factory(cls, converter)
    return lambda value, _: hook(_expect(value, dict, "a table"), cls)


def _tuple_hook(cls: Any) -> Hook:
    item = get_args(cls)[0]
    items = list[item]  # type: ignore[valid-type]

    def structure_tuple(value: object, _: object) -> tuple[object, ...]:
        # A lone value stands for a list of one.
        values = value if isinstance(value, list) else [value]
        if item in _WORDS and len(values) == 1 and isinstance(text := values[0], str):
            values = re.findall(r"[^,;\s]+", text) or values
        return tuple(converter.structure(values, items))

    return structure_tuple


for _cls in PARSERS:
    converter.register_structure_hook(_cls, partial(_text, _cls))
converter.register_structure_hook(int, _count)
converter.register_structure_hook(bool, lambda value, _: _expect(value, bool, "true or false"))
converter.register_structure_hook(Path, lambda value, _: Path(_text(str, value, None)))
converter.register_structure_hook_func(lambda cls: cls == Cutoff, _cutoff)
converter.register_structure_hook_factory(attrs.has, _table_hook)
converter.register_structure_hook_factory(partial(_is_generic, dict), _mapping_hook)
converter.register_structure_hook_factory(partial(_is_generic, tuple), _tuple_hook)
converter.register_unstructure_hook_factory(
    attrs.has, lambda cls: make_dict_unstructure_fn(cls, converter, _cattrs_omit_if_default=True)
)
