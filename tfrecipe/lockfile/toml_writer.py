"""Write a lock as TOML with one line per file, patch or test, so that a small change gives a small diff.

tomlkit would take five times as long as all the rest of locking, and its layout could change.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

_WIDEST_LIST = 90
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
# TOML has all of JSON's escapes, and needs one more.
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def toml_text(data: Mapping[str, Any]) -> str:
    """Serialize tables, lists, strings, integers and booleans as TOML."""
    return "".join(_table(data, "")).replace("\x7f", "\\u007f")


def _table(data: Mapping[str, Any], prefix: str) -> Iterator[str]:
    tables = {key: value for key, value in data.items() if isinstance(value, dict)}
    if prefix and (len(tables) < len(data) or not data):
        yield f"\n[{prefix[:-1]}]\n"
    for key, value in data.items():
        if key not in tables:
            text = _inline(value)
            if isinstance(value, list | tuple) and len(text) > _WIDEST_LIST:
                text = "[\n" + "".join(f"    {_inline(item)},\n" for item in value) + "]"
            yield f"{_key(key)} = {text}\n"
    for key, value in tables.items():
        yield from _table(value, f"{prefix}{_key(key)}.")


def _key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else _quoted(key)


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(key)} = {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    assert isinstance(value, str | int), value
    return _quoted(value)
