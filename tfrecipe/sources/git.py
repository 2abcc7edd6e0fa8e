"""Pin git revisions to a commit id and a hash of the tree, and check them out."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urljoin

import attrs

from tfrecipe.archive.paths import is_inside
from tfrecipe.digest import Sha256
from tfrecipe.errors import FetchError
from tfrecipe.files import copy_tree
from tfrecipe.lockfile.keys import key_of
from tfrecipe.lockfile.pins import GitPin, Pin
from tfrecipe.recipe.model import Component
from tfrecipe.schema.types import GitLocation, GitRevision
from tfrecipe.sources.base import Context, Fetchable, PinOptions, SourceKind, UnpackTarget
from tfrecipe.sources.git_mirror import is_local, open_mirror
from tfrecipe.sources.path import tree_hash
from tfrecipe.store.store import Entry, StagingDir, Store


class GitSource(SourceKind[GitPin]):
    """Supplies the files of a pinned git commit."""

    def inputs(self, pin: GitPin, context: Context) -> Sequence[Fetchable]:
        """List the commit's checkout as the only input."""
        return [_Checkout(pin)]

    def unpack(self, pin: GitPin, placement: UnpackTarget, context: Context) -> None:
        """Copy the checkout from the store."""
        copy_tree(tree_entry(pin.tree, context.store).path, placement.staging.path)


def tree_entry(tree: Sha256 | None, store: Store) -> Entry:
    """Return the store entry for the checkout that has this tree hash."""
    return store.entry(key_of({"tree": tree}), "tree")


@attrs.frozen
class _Checkout:
    pin: GitPin

    @property
    def id(self) -> str:
        return f"tree {self.pin.tree}"

    @property
    def name(self) -> str:
        return f"{self.pin.url} at {self.pin.rev}"

    @property
    def size(self) -> None:
        return None

    def is_fetched(self, store: Store) -> bool:
        return tree_entry(self.pin.tree, store).exists()

    def parts(self, store: Store) -> list[Entry]:
        return [tree_entry(self.pin.tree, store)]

    def measure(self, context: Context) -> None:
        return None

    def why_unreachable(self, context: Context) -> None:
        return None

    def fetch(self, context: Context) -> None:
        def export(staging: StagingDir) -> None:
            assert self.pin.commit
            with context.reporter.task("fetch", self.name):
                _export(
                    _location(self.pin, context), self.pin.commit, staging.path, self.pin.submodules, context
                )
                if (found := tree_hash(staging.path)) != self.pin.tree:
                    message = f"{self.name} is not the pinned tree: expected {self.pin.tree}, found {found}"
                    raise FetchError("hash-mismatch", message, "Restore the lock, or lock with --upgrade.")

        entry = tree_entry(self.pin.tree, context.store)
        if not (entry.exists() or context.caches.take(entry, context)):
            context.store.make(entry, export, {"commit": self.pin.commit})


def pin_git(component: Component, previous: Pin | None, pinning: PinOptions) -> GitPin:
    """Pin a revision to its commit and tree hash, keeping the previous pin while `rev` is the same.

    A branch or tag is resolved again if the URL has changed.
    """
    assert component.git
    assert component.rev
    context = pinning.context
    url = component.git
    if os.path.isabs(url):
        # A folder's name may look like an option, or like a host name.
        url = GitLocation(re.sub(r"^(?=-|[^/]*[:@])", "./", context.relative(url)))
    pin = GitPin(url=url, rev=component.rev, submodules=bool(component.submodules))
    old = previous if isinstance(previous, GitPin) and previous.rev == pin.rev else None
    # A commit id names the same commit in any mirror. A branch or a tag need not.
    if old and old.url != url and not _names_commit(old):
        old = None
    if old and old.tree and old.submodules == pin.submodules:
        return attrs.evolve(old, url=url)
    was_pending = old is not None and old.tree is None
    pending = attrs.evolve(pin, pending=f"{url} could not be reached")
    if was_pending and pinning.checking:
        return pending
    pinning.raise_if_check_only(f"{url} at {pin.rev} is not pinned yet")
    try:
        with context.store.scratch() as scratch, context.reporter.task("fetch", _Checkout(pin).name):
            commit = _export(
                _location(pin, context), (old and old.commit) or pin.rev, scratch, pin.submodules, context
            )
            tree = tree_hash(scratch)
            entry = tree_entry(tree, context.store)
            context.store.make(entry, lambda staging: _move(scratch, staging.path), {"commit": commit})
    except FetchError as error:
        if error.code != "no-revision" and (was_pending or pinning.allow_pending):
            return pending
        raise
    return attrs.evolve(pin, commit=GitRevision(commit), tree=tree)


def _names_commit(pin: GitPin) -> bool:
    """Return whether a pin's `rev` is known to be a commit id. A tag such as 20240116 only looks like one."""
    if re.fullmatch(r"[0-9a-f]{40}([~^].*)?", pin.rev):
        return True
    return len(pin.rev) >= 7 and (pin.commit or "").startswith(pin.rev)


def _move(source: Path, empty: Path) -> None:
    source.replace(empty)


def _location(pin: GitPin, context: Context) -> str:
    return str(context.absolute(pin.url)) if is_local(pin.url) and "://" not in pin.url else pin.url


def _export(url: str, rev: str, destination: Path, submodules: bool, context: Context) -> str:
    """Write a revision's files, and return its commit id."""
    from tfrecipe.archive.unpack import archive_errors

    with open_mirror(url, context) as mirror, archive_errors(url):
        commit = mirror.resolve(rev)
        gitlinks = mirror.export(commit, destination)
        locations = mirror.submodule_urls(commit) if submodules and gitlinks else {}
    for path, pinned in gitlinks.items() if submodules else ():
        location = locations.get(path, "")
        if location.startswith(("./", "../")):
            location = urljoin(f"{url}/", location) if "://" in url else os.path.normpath(f"{url}/{location}")
        if not location or (is_local(location) and not is_local(url)):
            message = f"{url}: the submodule {path} has no usable URL in .gitmodules"
            raise FetchError("fetch-failed", message, "Make it a component of its own.")
        if path.startswith("/") or not is_inside(destination / path, destination):
            raise FetchError(
                "bad-archive", f"cannot check out {url}: the submodule {path} lies outside the tree"
            )
        _export(location, pinned, destination / path, True, context)
    return commit
