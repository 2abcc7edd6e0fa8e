"""Find the files that two packages would install with different contents."""

import base64
import csv
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfrecipe.store.manifest import FOLDER, LINK, Manifest
from tfrecipe.store.store import Entry

_RECORD = re.compile(r"(?P<site>lib/python[^/]+/site-packages)/(?P<project>[^/]+)\.dist-info/RECORD")
_DIGEST = re.compile(r"sha256=([\w-]{43})=?", re.ASCII)
# Where rattler puts the files that lose to another conda package's.
_CLOBBERED = re.compile(r"__clobbers__/(?P<package>[^/]+)/(?P<path>.+)")
# No program depends on which package's copy of these it finds.
_HARMLESS = re.compile(
    r"\.py[co]$|(^|/)share/(doc|info|licenses|man)/|^(info|man)/|/site-packages/(docs?|examples|tests?)/"
    r"|(^|/site-packages/)(AUTHORS|CHANGELOG|COPYING|LICEN[CS]E|NOTICE|README)[^/]*$"
)


class Claim(NamedTuple):
    """Says that a package has a file, and gives the file's sha256 or the link's target."""

    path: str
    package: str
    content: str


class Clash(NamedTuple):
    """Lists the files in which one package's contents have replaced another's."""

    winner: str
    loser: str
    paths: list[str]


def wheel_claims(entry: Entry) -> Iterator[Claim]:
    """Yield the files that each wheel in an entry installed, including those that were replaced since."""
    for name in entry.manifest:
        if found := _RECORD.fullmatch(name):
            package = " ".join(found["project"].rsplit("-", 1)).replace("_", "-")
            text, site = (entry.path / name).read_text(encoding="utf-8", errors="replace"), found["site"]
            for row in csv.reader(text.splitlines()):
                if len(row) == 3 and (digest := _DIGEST.fullmatch(row[1])):
                    content = base64.urlsafe_b64decode(f"{digest[1]}=").hex()
                    yield Claim(os.path.normpath(f"{site}/{row[0]}"), package, content)


def conda_claims(entry: Entry, label: str) -> Iterator[Claim]:
    """Yield the files of a conda prefix, and those that one of its packages lost to another."""
    for name, item in entry.manifest.items():
        # Only the linker follows such a link. Programs load each version of a library by its own name.
        is_linker_name = item.kind == LINK and name.endswith(".so")
        if item.kind != FOLDER and not is_linker_name:
            lost = _CLOBBERED.fullmatch(name)
            path, package = (lost["path"], f"conda's {lost['package']}") if lost else (name, label)
            yield Claim(path, package, item.content)


def clashes(claims: Iterable[Claim], merged: Manifest) -> list[Clash]:
    """Group the files whose claims differ by the package that lost them, and the one that `merged` holds.

    Where `merged` has a rewritten file, which matches no claim, the last claim counts as the winner.
    """
    by_path: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for path, package, content in claims:
        by_path[path][package] = content
    paths: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for path, contents in by_path.items():
        if len(contents) > 1 and not _HARMLESS.search(path):
            held = merged[path].content if path in merged else None
            winner = next((package for package in contents if contents[package] == held), [*contents][-1])
            for package, content in contents.items():
                if content != contents[winner]:
                    paths[winner, package].append(path)
    return [Clash(*pair, sorted(paths[pair])) for pair in sorted(paths)]
