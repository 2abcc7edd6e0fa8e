"""Pins an editable project by the files that decide its metadata, so that other edits change no lock."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tfrecipe.digest import hash_file, hash_value
from tfrecipe.errors import InputError
from tfrecipe.files import copy_tree, walk
from tfrecipe.lockfile.pins import EditablePin
from tfrecipe.recipe.model import Component
from tfrecipe.sources.base import Context, SourceKind, UnpackTarget
from tfrecipe.sources.folder_selection import path_filter
from tfrecipe.stamps import observe
from tfrecipe.text import display_path

_PACKAGING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
# A packaging file may read its requirements from such a file.
_NAMED_LIST = re.compile(r"[\w./-]+\.(?:txt|in|pip)\b")
# One of these in a packaging file shows that the build compiles something.
_COMPILES = re.compile(r"ext[_-]modules|cffi_modules|cythonize|scikit[_-]build|skbuild|mesonpy|maturin")
_COMPILED_FILES = re.compile(
    r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|pyx|pxd|pxi|f|f90|rs|i)$|(^|/)(CMakeLists\.txt|meson\.build)$"
)


class EditableSource(SourceKind[EditablePin]):
    """Copies the project as it is now. Its build keeps only the metadata and what it generates."""

    def unpack(self, pin: EditablePin, placement: UnpackTarget, context: Context) -> None:
        """Copy the project's files, less those that git ignores."""
        folder = context.absolute(pin.path)
        copy_tree(folder, placement.staging.path, path_filter(folder, pin.exclude, pin.gitignore, context))


def pin_editable(component: Component, context: Context) -> EditablePin:
    """Hash a project's packaging files, the lists that they name, and any sources that it compiles."""
    folder = component.path
    assert folder
    texts = _packaging_files(folder)
    if not texts.keys() & {"pyproject.toml", "setup.py"}:
        message = f"{display_path(folder)} has neither pyproject.toml nor setup.py, so it cannot be editable"
        raise InputError("bad-recipe", message, "Add one of them.")
    hashes = {name: hash_value(text) for name, text in texts.items()}
    if any(_COMPILES.search(texts.get(name, "")) for name in _PACKAGING_FILES):
        hashes |= {name: hash_file(folder / name) for name in _compiled_files(component, folder, context)}
    return EditablePin(path=context.relative(folder), packaging=hash_value(hashes), exclude=component.exclude)


def _packaging_files(folder: Path) -> dict[str, str]:
    texts: dict[str, str] = {}
    unread = list(_PACKAGING_FILES)
    observe(folder / "requirements")
    unread += [f"requirements/{file.name}" for file in folder.glob("requirements/*.txt")]
    while unread:
        if (name := unread.pop()) in texts or name.startswith(("/", "../")):
            continue
        observe(folder / name)
        if os.path.isfile(folder / name):
            # Reading as text makes the hash the same for any line endings.
            texts[name] = (folder / name).read_text(encoding="latin-1")
            beside = os.path.dirname(name)
            unread += [os.path.normpath(os.path.join(beside, n)) for n in _NAMED_LIST.findall(texts[name])]
    return texts


def _compiled_files(component: Component, folder: Path, context: Context) -> Iterator[str]:
    observe(folder)
    for name, entry in walk(folder, path_filter(folder, component.exclude, True, context)):
        is_source = entry.is_file() and bool(_COMPILED_FILES.search(name))
        if is_source or entry.is_dir(follow_symlinks=False):
            observe(entry.path)
        if is_source:
            yield name
