"""Write and verify bundles. A bundle is an uncompressed tar file, reproducible byte for byte.

tfrecipe-bundle.json     the index, first
project/...              the recipe, its lock, and the files that they name
downloads/SHA256
results/SHA256           git trees and built outputs, as the index's statements describe them
tfrecipe-bundle.sha256   last: the hash of every byte before it
"""

import hashlib
import json
import os
import stat
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

import attrs

from tfrecipe.archive.compression import decompressed, file_blocks
from tfrecipe.archive.errors import ArchiveError
from tfrecipe.archive.pack import plain_member
from tfrecipe.digest import Sha256
from tfrecipe.errors import CheckError, FetchError, InputError
from tfrecipe.files import CHUNK
from tfrecipe.reporter import Task
from tfrecipe.schema.converter import converter, unstructure
from tfrecipe.share.project_files import Content, Link
from tfrecipe.share.signing import Statement
from tfrecipe.text import display_path

FORMAT = 1
INDEX, _SEAL = "tfrecipe-bundle.json", "tfrecipe-bundle.sha256"
PROJECT, DOWNLOADS, RESULTS = "project/", "downloads/", "results/"
_LARGEST_INDEX = 256 << 20


@attrs.frozen(kw_only=True)
class Index:
    """Lists a bundle's contents.

    Of the files that may not be redistributed, `restricted` names those in the bundle and `withheld` those
    left out.
    """

    format: int
    recipe: str
    downloads: dict[Sha256, str]
    trees: tuple[Statement, ...] = ()
    outputs: tuple[Statement, ...] = ()
    restricted: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()


def write_bundle(index: Index, members: Mapping[str, Content], output: IO[bytes], task: Task) -> Sha256:
    """Write a bundle in one pass without seeking, and return the hash of everything written."""
    total = sum(content.stat().st_size for content in members.values() if isinstance(content, Path))
    digest, done = hashlib.sha256(), 0
    listing = json.dumps(unstructure(index), indent=1, sort_keys=True).encode()
    for name in (INDEX, *sorted(members)):
        for chunk in _member(name, members.get(name, listing)):
            digest.update(chunk)
            output.write(chunk)
            task.progress(min(done := done + len(chunk), total), total)
    output.write(ending := _ending(digest.hexdigest()))
    digest.update(ending)
    return Sha256(digest.hexdigest())


def _member(name: str, content: Content) -> Iterator[bytes]:
    if isinstance(content, Link):
        yield plain_member(name, tarfile.SYMTYPE, target=content.target).tobuf(tarfile.GNU_FORMAT)
        return
    if isinstance(content, bytes):
        yield plain_member(name, size=(size := len(content))).tobuf(tarfile.GNU_FORMAT) + content
    else:
        with content.open("rb") as file:
            facts = os.fstat(file.fileno())
            program = name.startswith(PROJECT) and bool(facts.st_mode & stat.S_IXUSR)
            yield plain_member(name, size=(size := facts.st_size), program=program).tobuf(tarfile.GNU_FORMAT)
            digest = hashlib.sha256()
            while chunk := file.read(CHUNK):
                digest.update(chunk)
                yield chunk
            if name.startswith(DOWNLOADS) and digest.hexdigest() != content.name:
                raise CheckError("damaged-store", f"{content} is damaged", "Run `tfrecipe verify --repair`.")
            if file.tell() != size:
                raise FetchError(
                    "hash-mismatch", f"{display_path(content)} changed while it was read", "Try again."
                )
    yield bytes(-size % tarfile.BLOCKSIZE)


def _ending(digest: str) -> bytes:
    return b"".join(_member(_SEAL, f"{digest}\n".encode())) + bytes(2 * tarfile.BLOCKSIZE)


_ENDING = len(_ending("0" * 64))


def is_bundle(path: Path) -> bool:
    """Return whether a file starts or ends like a bundle, so that a damaged bundle is still recognized."""
    with path.open("rb") as file:
        start = file.read(len(INDEX) + 1)
        file.seek(max(0, path.stat().st_size - _ENDING))
        return start == f"{INDEX}\0".encode() or file.read(len(_SEAL) + 1) == f"{_SEAL}\0".encode()


def is_compressed_bundle(path: Path) -> bool:
    """Return whether a file is a bundle that has been compressed."""
    with path.open("rb") as file, suppress(ArchiveError):
        start = next(decompressed(file_blocks(file.fileno(), 0, CHUNK)), b"")
        return start.startswith(f"{INDEX}\0".encode())
    return False


def verify_bundle(path: Path, task: Task) -> Index:
    """Check a whole bundle against its final hash, and return its index."""
    size, digest = path.stat().st_size, hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(max(0, min(CHUNK, size - _ENDING - file.tell()))):
            digest.update(chunk)
            task.progress(file.tell(), size)
        if file.read() != _ending(digest.hexdigest()):
            message = f"the bundle {display_path(path)} is damaged or incomplete"
            raise FetchError("hash-mismatch", message, "Nothing was imported. Copy it again.")
    try:
        with tarfile.open(path, "r:") as tar:
            first = tar.next()
            content = tar.extractfile(first) if first and first.isfile() else None
            data = json.loads(content.read(_LARGEST_INDEX) if content else b"")
        if data["format"] <= FORMAT:
            return converter.structure(data, Index)
    except (tarfile.TarError, ValueError, KeyError, TypeError, RecursionError, ExceptionGroup) as error:
        raise bad_bundle(path, "its index cannot be read") from error
    message = f"{display_path(path)} has format {data['format']}, and this tfrecipe reads up to {FORMAT}"
    raise InputError("newer-format", message, "Upgrade tfrecipe. Nothing was imported.")


def bad_bundle(path: Path, reason: str) -> FetchError:
    """Return the error for a bundle that cannot be imported."""
    return FetchError("bad-bundle", f"cannot import {display_path(path)}: {reason}", "Ask for a new bundle.")
