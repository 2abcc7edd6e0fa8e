"""Import a bundle's downloads and results into the store, and its project files into a directory."""

import filecmp
import hashlib
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import attrs

from tfrecipe.archive.errors import ArchiveError
from tfrecipe.archive.writer import TreeWriter
from tfrecipe.digest import Sha256
from tfrecipe.errors import InputError
from tfrecipe.files import CHUNK, temporary_name, walk
from tfrecipe.share.bundle import DOWNLOADS, PROJECT, RESULTS, bad_bundle, verify_bundle
from tfrecipe.share.entry_archive import publish_result
from tfrecipe.share.signing import Statement
from tfrecipe.sources.base import Context
from tfrecipe.sources.download import mark_irreplaceable
from tfrecipe.sources.git import tree_entry
from tfrecipe.sources.path import tree_hash
from tfrecipe.text import display_path, format_list
from tfrecipe.user_files import copy_permissions


@attrs.frozen(kw_only=True)
class ImportedBundle:
    """Describes an imported bundle. `withheld` names the restricted files that its author left out."""

    path: Path
    recipe: Path
    downloads: int
    outputs: list[str]
    withheld: list[str]


def import_bundle(path: Path, folder: Path, trust: bool, force: bool, context: Context) -> ImportedBundle:
    """Verify a bundle and import it, writing its project files into `folder`.

    Inputs need no signature, because the lock holds their hashes. Built outputs need a trusted signature, or
    `trust`.
    """
    store, reporter = context.store, context.reporter
    with reporter.task("verify", path.name, path.stat().st_size) as task:
        index = verify_bundle(path, task)
    outputs = []
    for output in index.outputs:
        if not trust and (reason := output.why_untrusted(context.settings.trusted_keys)):
            reporter.warn(f"passed over the built {output.name}: {reason}. --trust takes it all the same")
        else:
            outputs.append(output)
    with (
        reporter.task("import", path.name),
        _archive_errors(path),
        tarfile.open(path, "r:") as tar,
        store.scratch() as scratch,
    ):
        reader = _Reader(path, tar, scratch)
        _install_project(reader.project(), folder, force)
        for sha256 in index.downloads:
            if not store.download(sha256).is_file():
                store.keep_download(reader.file(DOWNLOADS, sha256), sha256)
            mark_irreplaceable(sha256, store)

        def check_tree(statement: Statement, tree: Path) -> None:
            if tree_entry(tree_hash(tree), store).folder.name != f"{statement.key}-{statement.name}":
                raise bad_bundle(path, "a git tree is not the one that its index says")

        for tree in index.trees:
            archive = partial(reader.file, RESULTS, tree.sha256)
            publish_result(tree, path.name, archive, store, partial(check_tree, tree))
        for output in outputs:
            publish_result(output, path.name, partial(reader.file, RESULTS, output.sha256), store)
    if index.restricted:
        reporter.note(f"the terms of these forbid passing them on: {format_list(index.restricted)}")
    if index.withheld:
        reporter.warn(
            f"the bundle lacks these, whose terms forbid passing them on: {format_list(index.withheld)}"
        )
    return ImportedBundle(
        path=path,
        recipe=folder / index.recipe,
        downloads=len(index.downloads),
        outputs=[output.name for output in outputs],
        withheld=list(index.withheld),
    )


@contextmanager
def _archive_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, ArchiveError) as error:
        raise bad_bundle(path, str(error)) from error


class _Reader:
    def __init__(self, path: Path, tar: tarfile.TarFile, scratch: Path) -> None:
        self._path, self._tar, self._scratch = path, tar, scratch
        self._members = {member.name: member for member in tar}

    def project(self) -> Path:
        writer = TreeWriter(root := self._scratch / "project")
        for name, member in self._members.items():
            if not name.startswith(PROJECT):
                continue
            if member.issym():
                writer.symlink(name.removeprefix(PROJECT), member.linkname)
            elif member.isreg() and not member.issparse() and (content := self._tar.extractfile(member)):
                writer.file(name.removeprefix(PROJECT), content, bool(member.mode & stat.S_IXUSR))
        return root

    def file(self, folder: str, sha256: Sha256) -> Path:
        member = self._members.get(folder + sha256)
        if (
            not (member and member.isreg() and (content := self._tar.extractfile(member)))
            or member.issparse()
        ):
            raise bad_bundle(self._path, f"it lacks {folder}{sha256}")
        digest, copy = hashlib.sha256(), self._scratch / "file"
        with copy.open("wb") as output:
            while chunk := content.read(CHUNK):
                digest.update(chunk)
                output.write(chunk)
        if digest.hexdigest() != sha256:
            raise bad_bundle(self._path, f"{member.name} has another hash, {digest.hexdigest()}")
        return copy


def _install_project(project: Path, folder: Path, force: bool) -> None:
    """Move the extracted project's files into `folder`, overwriting different files only with `force`."""
    names = [name for name, entry in walk(project) if not entry.is_dir(follow_symlinks=False)]
    changed = [name for name in names if not _same(project / name, folder / name)]
    if (taken := [folder / name for name in changed if os.path.lexists(folder / name)]) and not force:
        message = f"the bundle would overwrite {format_list(map(display_path, taken))}"
        raise InputError("exists", message, "Nothing was imported. Use an empty folder, or add --force.")
    # The writer follows no link out of the directory, such as a link that an earlier bundle left there.
    writer = TreeWriter(folder)
    for name in changed:
        temporary = temporary_name(target := Path(writer.locate(name)))
        try:
            shutil.move(project / name, temporary)
            if not temporary.is_symlink() and not target.is_symlink() and target.is_file():
                _inherit_permissions(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def _inherit_permissions(old: Path, new: Path) -> None:
    """Give a file the permissions of the one that it replaces. The bundle decides whether it is a program."""
    is_program = _is_program(new)
    copy_permissions(old, new)
    if _is_program(new) != is_program:
        mode = stat.S_IMODE(new.stat().st_mode) & ~0o111
        new.chmod(mode | (mode & 0o444) >> 2 if is_program else mode)


def _same(new: Path, old: Path) -> bool:
    if new.is_symlink():
        return old.is_symlink() and os.readlink(old) == os.readlink(new)
    return old.is_file() and _is_program(old) == _is_program(new) and filecmp.cmp(new, old, shallow=False)


def _is_program(path: Path) -> bool:
    return bool(path.stat().st_mode & stat.S_IXUSR)
