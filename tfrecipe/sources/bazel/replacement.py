"""Give a replacement the layout of the archive that it replaces.

Bazel then unpacks it with the declared rule, so the rule's build files, patches and deletions still apply.
"""

from pathlib import Path, PurePosixPath

from tfrecipe.archive.unpack import unpack
from tfrecipe.errors import InputError
from tfrecipe.lockfile.model import Node
from tfrecipe.lockfile.pins import ExternalPin
from tfrecipe.sources.base import Context, UnpackTarget
from tfrecipe.sources.bazel.declarations import Declaration
from tfrecipe.sources.kinds import unpack_source
from tfrecipe.store.store import StagingDir
from tfrecipe.text import format_list


def write_files(name: str, pin: ExternalPin, file: Path | None, folder: Path, context: Context) -> bool:
    """Fill a new folder from `file`, or else from the entry's commit or folder. False for a plain file."""
    folder.mkdir(parents=True)
    if file:
        return unpack(file, folder, f"Bazel's @{name}", strip=False)
    unpack_source(UnpackTarget(StagingDir(folder), name, Node(source=pin.source), {}), context)
    return True


def fits(files: Path, declaration: Declaration, pin: ExternalPin) -> bool:
    """Say whether an unpacked archive has the declared layout already."""
    return not (pin.strip_prefix or pin.add_prefix) and (files / declaration.strip_prefix).is_dir()


def rearrange(files: Path, is_archive: bool, declaration: Declaration, pin: ExternalPin, tree: Path) -> None:
    """Move a replacement's files to where the declared archive has them below `tree`, a new folder."""
    name, declared = declaration.name, PurePosixPath(declaration.strip_prefix)
    if declared.is_absolute() or ".." in declared.parts:
        message = f"the strip_prefix of Bazel's @{name} leads out of its archive"
        raise InputError("bad-external", message, "Correct the declaration with a patch.")
    # An entry's `strip_prefix` names the repository's root, as Bazel's does. Without one, top folders match.
    if pin.strip_prefix:
        top, place = files / pin.strip_prefix, tree / declared
    else:
        top, place = _top_folder(files) if is_archive else files, tree.joinpath(*declared.parts[:1])
    if not top.is_dir() or not top.resolve().is_relative_to(files.resolve()):
        held = format_list(sorted(path.name for path in files.iterdir())) or "nothing"
        message = f"the replacement of Bazel's @{name} has no folder '{pin.strip_prefix}'; it holds {held}"
        raise InputError("bad-external", message, f"Correct externals.{name}.strip_prefix.")
    place /= pin.add_prefix or ""
    place.parent.mkdir(parents=True, exist_ok=True)
    top.resolve().rename(place)
    if not (tree / declared).is_dir():
        message = f"the replacement of Bazel's @{name} has no folder '{'/'.join(declared.parts[1:])}'"
        hint = f'Name the folder that is the repository: externals.{name}.strip_prefix = "FOLDER", or ".".'
        raise InputError("bad-external", message, hint)


def _top_folder(files: Path) -> Path:
    children = list(files.iterdir())
    return children[0] if len(children) == 1 and children[0].is_dir() else files
