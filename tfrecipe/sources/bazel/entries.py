"""Match a lock's `externals` entries to the declarations that they apply to."""

from collections.abc import Mapping, Sequence

import attrs

from tfrecipe.errors import InputError
from tfrecipe.lockfile.model import Node
from tfrecipe.lockfile.pins import ExternalPin
from tfrecipe.schema.types import RepositoryName
from tfrecipe.sources.bazel.declarations import Declaration
from tfrecipe.text import suggestion

Entries = Mapping[RepositoryName, ExternalPin]


def entry_name(declaration: Declaration, entries: Entries, declared: Sequence[Declaration]) -> RepositoryName:
    """Return the name of the entry that applies: its own, or else that of a repository with the same file."""
    twins = [other.name for other in declared if other.content == declaration.content]
    # The entry of a repository with several files does not say which of them it means.
    ambiguous = {other.name for other in declared if other.content != declaration.content}
    names = [RepositoryName(name) for name in (declaration.name, *(n for n in twins if n not in ambiguous))]
    return next((name for name in names if name in entries), names[0])


def entry_for(declaration: Declaration, node: Node, declared: Sequence[Declaration]) -> ExternalPin:
    """Return the lock's entry that applies to a declaration, or an empty entry."""
    return node.externals.get(entry_name(declaration, node.externals, declared), ExternalPin())


def as_locked(declaration: Declaration, pin: ExternalPin) -> Declaration:
    """Put the entry's mirrors before the declaration's own, and the entry's hash in place of its own."""
    urls = tuple(dict.fromkeys((*pin.urls, *declaration.urls)))
    return attrs.evolve(declaration, urls=urls, sha256=pin.sha256 or declaration.sha256)


def files_to_download(node: Node, declared: Sequence[Declaration]) -> list[Declaration]:
    """Return the declarations as locked, without those that a commit or a local path replaces."""
    pins = [(declaration, entry_for(declaration, node, declared)) for declaration in declared]
    return [as_locked(declaration, pin) for declaration, pin in pins if not pin.source]


def rewritten(node: Node, declared: Sequence[Declaration]) -> list[Declaration]:
    """Return the declarations whose hash must change: those that the lock pins, replaces or patches."""
    by_name = {declaration.name: declaration for declaration in declared}
    patched = {patch.external for patch in node.patches if patch.external}
    only_hashed = {name for name, pin in node.externals.items() if pin.sha256 and not pin.urls}
    for name in sorted((patched | only_hashed) - by_name.keys()):
        hint = (
            "To supply another one, give `urls` with `sha256`, `git` with `rev`, or `path`. "
            "Only a declared one can be patched."
        )
        raise InputError(
            "no-external", f"the source declares no download '{name}'{suggestion(name, by_name)}", hint
        )
    for name, pin in node.externals.items():
        if pin.source and len({file.content for file in declared if file.name == name}) > 1:
            message = f"Bazel's @{name} has several files, so one commit or path cannot replace it"
            raise InputError("bad-external", message, "Change its declaration with a patch.")
    return [
        declaration
        for name, declaration in sorted(by_name.items())
        if name in patched or entry_for(declaration, node, declared).identity()
    ]
