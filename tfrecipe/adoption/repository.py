"""Lists and reads the files of a repository."""

import json
import re
from functools import cached_property
from pathlib import Path, PurePosixPath

from tfrecipe import limits
from tfrecipe.adoption.facts import facts
from tfrecipe.files import walk
from tfrecipe.text import read_bytes

# These mark a virtual environment or a conda environment, which holds other people's code.
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class Repository:
    """Gives a folder's files by their relative names, without hidden folders and installed environments."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._texts: dict[str, str] = {}

    @cached_property
    def files(self) -> list[str]:
        """The names of the files, the least deep first."""
        names = (name for name, entry in walk(self.root, self._is_skipped) if entry.is_file())
        return sorted(names, key=lambda name: (name.count("/"), name))

    def text(self, name: str) -> str:
        """Read a file as UTF-8 or UTF-16. Old comments are often in neither, so bad bytes are replaced."""
        if name not in self._texts:
            data = read_bytes(self.root / name, "bad-repository", limits.LOCK_BYTES)
            text = data.decode(json.detect_encoding(data), "replace").lstrip("\ufeff").replace("\xa0", " ")
            self._texts[name] = re.sub(r"\r+\n?", "\n", text)
        return self._texts[name]

    def _is_skipped(self, name: str) -> bool:
        path = self.root / name
        if not path.is_dir():
            return path.name.startswith("._")
        unread = path.name.startswith(".") or path.name in facts().unread_folders
        return unread or any((path / mark).exists() for mark in _ENVIRONMENT_MARKS)


def is_peripheral(name: str) -> bool:
    """Return whether a file belongs to the tests, the documentation or a copy of another project."""
    path = PurePosixPath(name.lower())
    is_test = bool(re.fullmatch(r"test_.*|.*_test|conftest", path.stem))
    return is_test or not facts().peripheral_folders.isdisjoint(path.parts[:-1])
