"""Loads what `adopt` knows of modules, packages and TensorFlow's API, from catalog/adopt.toml."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache

import attrs

from tfrecipe.catalog import read_data


@attrs.frozen(kw_only=True)
class Facts:
    """Holds the tables of catalog/adopt.toml."""

    unread_folders: frozenset[str]
    peripheral_folders: frozenset[str]
    old_standard_modules: frozenset[str]
    common_local_modules: frozenset[str]
    same_name: frozenset[str]
    tensorflow_projects: frozenset[str]
    anaconda_channels: frozenset[str]
    cuda_packages: frozenset[str]
    optional_extensions: frozenset[str]
    modules: Mapping[str, list[str]]
    renamed: Mapping[str, str]
    conda_names: Mapping[str, str]
    backports: Mapping[str, str]
    unwanted: Mapping[str, list[str]]
    signs: Mapping[str, list[str]]


@cache
def facts() -> Facts:
    """Load the shipped facts."""
    data = read_data("adopt")
    data.update({key: frozenset(value) for key, value in data.items() if isinstance(value, list)})
    return Facts(**data)


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """Return whether a name fits one of some patterns such as "nvidia-*"."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)
