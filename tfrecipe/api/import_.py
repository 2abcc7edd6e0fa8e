"""Implement `tfrecipe import`, for bundles and for manually downloaded files, which it identifies by hash."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import attrs

from tfrecipe.api.session import open_store_context
from tfrecipe.digest import Sha256, hash_file
from tfrecipe.errors import FetchError, InputError, TfrecipeError
from tfrecipe.files import walk
from tfrecipe.lockfile.io import read_lock
from tfrecipe.recipe.discovery import lock_path_of, project_recipes, shipped_recipes
from tfrecipe.reporter import Reporter
from tfrecipe.share.bundle import is_bundle, is_compressed_bundle
from tfrecipe.share.bundle_import import ImportedBundle, import_bundle
from tfrecipe.sources.base import Context
from tfrecipe.sources.bazel.entries import files_to_download
from tfrecipe.sources.bazel.fetch import download_of
from tfrecipe.sources.bazel.scan import declarations_of, uses_bazel
from tfrecipe.sources.download import Download, mark_irreplaceable
from tfrecipe.sources.kinds import inputs_of
from tfrecipe.text import display_path


@attrs.frozen
class Imported:
    """Describes a file that `import` examined. `pinned_as` is None if no available lock pins the file."""

    path: Path
    sha256: Sha256
    pinned_as: str | None
    kept: bool


def import_bundles(
    paths: Iterable[Path], trust: bool, force: bool, reporter: Reporter
) -> list[ImportedBundle]:
    """Import the paths that are bundles, writing their project files into the current directory."""
    with open_store_context(reporter) as context:
        bundles = [path for path in paths if path.is_file() and is_bundle(path)]
        return [import_bundle(path, Path.cwd(), trust, force, context) for path in bundles]


def import_files(paths: Iterable[Path], reporter: Reporter) -> list[Imported]:
    """Copy files into the store's downloads.

    A file that is named directly is always kept. A file inside a named directory is kept only if a lock pins
    it.
    """
    with open_store_context(reporter) as context:
        files = {file: (named, hash_file(file)) for path in paths for file, named in _files(path)}
        known: dict[Sha256, str] = {}
        # Repeat, because an imported source may declare Bazel downloads that are also among the files.
        while new_pins := _pinned_downloads(context).items() - known.items():
            known |= dict(new_pins)
            for file, (_, sha256) in files.items():
                if sha256 in known:
                    _keep(file, sha256, context)
        for file, (named, sha256) in files.items():
            if named:
                _keep(file, sha256, context)
        return [
            Imported(file, sha256, known.get(sha256), named or sha256 in known)
            for file, (named, sha256) in files.items()
        ]


def _files(path: Path) -> Iterator[tuple[Path, bool]]:
    """Yield each file at or below a path, and whether the user named that file directly."""
    if path.is_dir():
        yield from ((Path(entry.path), False) for _, entry in walk(path) if entry.is_file())
    elif path.is_file():
        if is_compressed_bundle(path):
            raise InputError(
                "bad-bundle", f"{display_path(path)} is a compressed bundle", "Decompress it first."
            )
        yield path, True
    else:
        hint = (
            "A bundle is checked whole first, so save it to a file."
            if path.name == "-"
            else "Check the path."
        )
        raise InputError("no-file", f"{display_path(path)} is no file or folder", hint)


def _pinned_downloads(context: Context) -> dict[Sha256, str]:
    """Map the hash of each download in the shipped locks and this project's locks to a description."""
    recipes = [*shipped_recipes().values(), *project_recipes().values()]
    known: dict[Sha256, str] = {}
    for lock_file in [*map(lock_path_of, recipes), *sorted(Path.cwd().glob("*.lock"))]:
        own = attrs.evolve(context, lock_file=lock_file)
        with suppress(TfrecipeError):
            for name, node in read_lock(lock_file).components.items():
                inputs = [] if node.pending else inputs_of(node, own)
                if uses_bazel(node):
                    files = files_to_download(node, declarations_of(name, node, own) or ())
                    inputs += [download_of(file, own) for file in files if file.sha256]
                known |= {
                    file.sha256: f"{file.name} of {lock_file.stem}"
                    for file in inputs
                    if isinstance(file, Download)
                }
    return known


def _keep(file: Path, sha256: Sha256, context: Context) -> None:
    store = context.store
    if not store.download(sha256).is_file():
        with store.scratch() as scratch, context.reporter.task("import", file.name):
            copy = Path(shutil.copyfile(file, scratch / "file"))
            if hash_file(copy) != sha256:
                raise FetchError(
                    "hash-mismatch",
                    f"{display_path(file)} changed while it was read",
                    "Let its download finish.",
                )
            store.keep_download(copy, sha256)
    mark_irreplaceable(sha256, store)
