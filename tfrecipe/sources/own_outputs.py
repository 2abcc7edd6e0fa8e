"""Keep tfrecipe's own logs and outputs out of a source folder, which would otherwise change with each run."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tfrecipe.stamps import observe
from tfrecipe.user_files import rewrite

# It lies in the source folder, so that every user, store and Slurm job leaves out the same files.
RECORD = ".tfrecipe-outputs"
_HEADER = "# tfrecipe wrote these, so they are no part of this source. Delete a line to undo that.\n"


def recorded_outputs(folder: Path) -> list[str]:
    """Read the names of the outputs that earlier runs wrote into a source folder."""
    lines = _record_text(folder).splitlines()
    return [line.removeprefix("./") for line in lines if line.startswith("./")]


def extend_record(folder: Path, names: Iterable[str]) -> None:
    """Add names to a source folder's record of outputs, and keep what the user has written there."""
    text = _record_text(folder) or _HEADER
    ending = "\r\n" if "\r\n" in text else "\n"
    lines = [text.removesuffix("\n").removesuffix("\r"), *(f"./{name}" for name in names)]
    rewrite(folder / RECORD, os.fsencode(ending.join(lines) + ending))


def _record_text(folder: Path) -> str:
    observe(folder / RECORD)
    try:
        return os.fsdecode((folder / RECORD).read_bytes())
    except FileNotFoundError:
        return ""


def names_below(folder: Path, paths: Iterable[Path]) -> list[str]:
    """Return the relative names of the paths that lie in a folder, by whichever links either is reached."""
    top = folder.resolve()
    places = dict.fromkeys(path.parent.resolve() / path.name for path in paths)
    return [place.relative_to(top).as_posix() for place in places if top in place.parents]


def log_files() -> Iterator[Path]:
    """Yield the files that this process's output is going to, directly or through a pipeline."""
    streams = [Path(f"/proc/self/fd/{number}") for number in (1, 2)]
    if any(_has_type(stream, stat.S_IFIFO) for stream in streams):
        streams += _pipeline_descriptors()
    for stream in streams:
        with suppress(OSError):
            if _has_type(stream, stat.S_IFREG) and stream.lstat().st_mode & stat.S_IWUSR:
                yield stream.readlink()


def _pipeline_descriptors() -> list[Path]:
    """List the standard output of each program that this one's output is piped to, and the files of `tee`."""
    readers: dict[str, list[Path]] = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            readers.setdefault(os.readlink(process / "fd/0"), []).append(process)
    writers, found = [Path("/proc/self")], list[Path]()
    while writers:
        found.append((writer := writers.pop()) / "fd/1")
        with suppress(OSError):
            if (writer / "comm").read_bytes() == b"tee\n":
                found += (writer / "fd").iterdir()
        for stream in (writer / "fd/1", writer / "fd/2"):
            with suppress(OSError):
                writers += readers.pop(os.readlink(stream), []) if _has_type(stream, stat.S_IFIFO) else []
    return found


def _has_type(path: Path, file_type: int) -> bool:
    try:
        return stat.S_IFMT(path.stat().st_mode) == file_type
    except OSError:
        return False
