"""Apply an OCI image's layers to a folder that will be a build's root."""

import os
import posixpath
from pathlib import Path

from tfrecipe.archive.compression import decompressed, file_blocks
from tfrecipe.archive.errors import ArchiveError
from tfrecipe.archive.paths import followed, parts_of
from tfrecipe.archive.unpack import archive_errors, open_tar, write_member
from tfrecipe.archive.writer import TreeWriter
from tfrecipe.files import remove_tree

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"


def apply_layer(layer: Path, root: Path, name: str) -> None:
    """Unpack a layer over `root`, and delete what its whiteout files name. `name` is for error messages."""
    writer = RootWriter(root)
    written: set[str] = set()
    with archive_errors(name), open_tar(layer, 0, layer.stat().st_size) as tar:
        if tar is None and not _is_empty(layer):
            raise ArchiveError("it is no tar archive")
        for member in tar or ():
            folder, last = posixpath.split(member.name.rstrip("/"))
            if last == _OPAQUE:
                _clear_below(os.path.dirname(writer.locate(member.name)), written)
            elif last.startswith(_WHITEOUT):
                if (path := writer.locate(f"{folder}/{last.removeprefix(_WHITEOUT)}")) not in written:
                    _remove(path)
            elif last not in ("", "."):
                assert tar
                write_member(tar, member, writer)
                path = writer.locate(member.name)
                while path != writer.root and path not in written:
                    written.add(path)
                    path = os.path.dirname(path)


def _is_empty(layer: Path) -> bool:
    """Return whether a layer has only tar's end mark, as an image step that changes no file leaves."""
    with layer.open("rb") as file:
        blocks = decompressed(file_blocks(file.fileno(), 0, layer.stat().st_size))
        return not next(blocks, b"").strip(b"\0")


def _clear_below(folder: str, written: set[str]) -> None:
    """Remove what lower layers put here. The marker may come after its own layer's files."""
    for path in (os.path.join(folder, name) for name in os.listdir(folder)):
        if path not in written:
            _remove(path)
        elif not os.path.islink(path) and os.path.isdir(path):
            _clear_below(path, written)


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        remove_tree(Path(path))
    elif os.path.lexists(path):
        os.unlink(path)


class RootWriter(TreeWriter):
    """This writer follows links as a process chrooted in the folder would.

    Any member may replace any other.
    """

    def folder(self, name: str) -> None:
        """Create a folder, replacing any file or link of that name."""
        if not os.path.isdir(path := self.locate(name)) or os.path.islink(path):
            _remove(path)
            os.mkdir(path)

    def _vacated(self, name: str) -> str:
        _remove(path := self.locate(name))
        return path

    def _parts(self, name: str) -> list[str]:
        return parts_of(name.lstrip("/"))

    def _folder(self, name: str) -> str:
        return self._make_folders(followed(self.root, name, rooted=True))

    def _clear_for_folder(self, path: str) -> None:
        os.unlink(path)
