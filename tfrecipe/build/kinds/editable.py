"""Reduces an editable project's wheel to its metadata and generated files, and finds where the rest lives."""

import hashlib
import io
import json
import shutil
import zipfile
from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from tfrecipe.errors import BuildError
from tfrecipe.files import CHUNK, walk
from tfrecipe.prefix.editable import FOLDER, LAYOUT, Layout, Script, hook_name
from tfrecipe.schema.converter import unstructure

_TOP = PurePosixPath()


class _Content(NamedTuple):
    """What a file's #! line names, which a build rewrites, and the hash of the rest of the file."""

    interpreter: str
    body: bytes


class ProjectTree:
    """Lists a project's files before the build adds its own, and finds a wheel's files among them."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.files = {PurePosixPath(name) for name, entry in walk(root) if entry.is_file()}
        self.folders = {parent for file in self.files for parent in file.parents}
        self._by_name: defaultdict[str, list[PurePosixPath]] = defaultdict(list)
        for file in sorted(self.files, key=lambda file: (len(file.parts), file)):
            self._by_name[file.name].append(file)

    def copies_of(self, name: str, content: _Content) -> list[PurePosixPath]:
        """List the files with this name and content, the least nested first."""
        paths = ((file, self._root / file) for file in self._by_name[name])
        return [
            file
            for file, path in paths
            if path.is_file() and _content_of(path.open("rb")).body == content.body
        ]


def make_editable(out: Path, tree: ProjectTree, name: str) -> None:
    """Replace the wheel in `out` with a reduced wheel and its layout."""
    if len(wheels := list(out.glob("*.whl"))) != 1:
        raise BuildError("build-failed", f"{name} made {len(wheels)} wheels, not one", "Check its backend.")
    (out / FOLDER).mkdir()
    with zipfile.ZipFile(wheels[0]) as whole, zipfile.ZipFile(out / FOLDER / wheels[0].name, "w") as reduced:
        members = {PurePosixPath(info.filename): info for info in whole.infolist() if not info.is_dir()}
        layout, kept = _split({path: _content_of(whole.open(info)) for path, info in members.items()}, tree)
        for path, new_path in kept.items():
            info = zipfile.ZipInfo(str(new_path))
            info.external_attr = members[path].external_attr
            info.file_size = members[path].file_size
            with whole.open(members[path]) as member, reduced.open(info, "w") as copy:
                shutil.copyfileobj(member, copy)
    wheels[0].unlink()
    (out / FOLDER / LAYOUT).write_text(json.dumps(unstructure(layout), sort_keys=True))


def _split(
    wheel: dict[PurePosixPath, _Content], tree: ProjectTree
) -> tuple[Layout, dict[PurePosixPath, PurePosixPath]]:
    """Return the layout, and the new path of each member that stays in the wheel."""
    dist_info = next(path.parts[0] for path in wheel if path.parts[0].endswith(".dist-info"))
    importable = {p: data for p, data in wheel.items() if not p.parts[0].endswith((".dist-info", ".data"))}
    places = _package_folders(importable, tree)
    roots, renamed, generated, scripts, kept = set(), {}, {}, {}, {}
    for package, place in places.items():
        if package.parent == _TOP and place.name == package.name:
            roots.add(place.parent)
        elif places.get(package.parent, _TOP) / package.name != place:
            renamed[".".join(package.parts)] = str(place / "__init__.py")
    for path, content in sorted(wheel.items()):
        if path.match("*.data/scripts/*") and (copies := tree.copies_of(path.name, content)):
            scripts[path.name] = Script(path=str(copies[0]), interpreter=content.interpreter)
        elif path not in importable:
            kept[path] = path
        elif path.parent == _TOP:
            # The build may have changed a module on the way, as one that stamps a version does.
            usual = [file for file in (path, "src" / path) if file in tree.files]
            if path.suffix == ".py" and (copies := usual or tree.copies_of(path.name, content)):
                roots.add(copies[0].parent)
            # That file would look for a namespace package in site-packages alone.
            elif not path.name.endswith("-nspkg.pth"):
                kept[path] = path
        elif places.keys().isdisjoint(path.parents):
            kept[path] = path
        elif path.parent not in places or places[path.parent] / path.name not in tree.files:
            kept[path] = f"{hook_name(dist_info)}_files" / path
            if path.suffix in (".py", ".so"):
                module = ".".join([*path.parent.parts, path.name.partition(".")[0]])
                generated[module.removesuffix(".__init__")] = str(kept[path])
    if not roots and not renamed:
        # A setup.py that lists no packages still gives its folder to `pip install -e`.
        roots.add(_TOP / "src" if _TOP / "src" in tree.folders else _TOP)
    layout = Layout(
        dist_info=dist_info,
        roots=tuple(sorted(map(str, roots))),
        renamed=renamed,
        generated=generated,
        scripts=scripts,
    )
    return layout, kept


def _package_folders(
    members: dict[PurePosixPath, _Content], tree: ProjectTree
) -> dict[PurePosixPath, PurePosixPath]:
    """Map each folder of a wheel to the project's folder that holds most of its files, if any does."""
    places: dict[PurePosixPath, PurePosixPath] = {}
    for package in sorted({parent for path in members for parent in path.parents} - {_TOP}):
        if package.parent in places and places[package.parent] / package.name in tree.folders:
            places[package] = places[package.parent] / package.name
            continue
        votes: Counter[PurePosixPath] = Counter()
        for path, content in members.items():
            below = path.relative_to(package).parts if path.is_relative_to(package) else ()
            for copy in tree.copies_of(path.name, content) if below else ():
                place = PurePosixPath(*copy.parts[: -len(below)])
                is_package = place.name == package.name or place / "__init__.py" in tree.files
                votes[place] += is_package and copy.parts[-len(below) :] == below
        if votes := +votes:
            places[package] = max(votes, key=lambda p: (votes[p], p.name == package.name, -len(p.parts)))
    return places


def _content_of(file: IO[bytes]) -> _Content:
    """Summarize a file a block at a time, and close it."""
    digest = hashlib.sha256()
    # This encoding keeps every byte, and reading as text gives one kind of line ending.
    with io.TextIOWrapper(file, "latin-1") as text:
        first = text.readline(CHUNK).encode("latin-1")
        if not (is_script := first.startswith(b"#!")):
            digest.update(first)
        while block := text.read(CHUNK):
            digest.update(block.encode("latin-1"))
    return _Content(first[2:].rstrip(b"\n").decode(errors="replace") if is_script else "", digest.digest())
