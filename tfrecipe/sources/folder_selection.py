"""Decide which files of a local folder are its source. Locking, building and bundling all ask here."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import attrs

from tfrecipe.config import Settings
from tfrecipe.files import walk
from tfrecipe.lockfile.io import is_lock_file
from tfrecipe.lockfile.model import Lock
from tfrecipe.lockfile.pins import EditablePin, FolderPin
from tfrecipe.sources.base import Context
from tfrecipe.sources.exclude import Exclusions, Pattern
from tfrecipe.sources.gitignore import ignore_test
from tfrecipe.sources.own_outputs import RECORD, extend_record, log_files, names_below, recorded_outputs
from tfrecipe.stamps import observe
from tfrecipe.text import display_path

# Tools leave these beside sources. If they were hashed, no two checkouts would match.
IGNORED_NAMES = {".git", ".hg", ".svn", "__pycache__", ".DS_Store", ".ipynb_checkpoints", RECORD}
# Where sbatch and nohup put a program's output unless they are told otherwise.
_JOB_LOG = re.compile(r"slurm-\d+(_\d+)?\.(out|err)|nohup\.out")


@attrs.frozen
class Selection:
    """Lists the files, links and subfolders of a source folder, by their relative names."""

    names: list[str]
    # Job logs and other recipes' locks. They are left out, unless a hash was taken with them.
    by_products: list[str]
    unmatched: list[Pattern]


def select(
    folder: Path, exclude: Sequence[str], gitignore: bool, context: Context, observed: bool = False
) -> Selection:
    """Read a folder, less what `exclude` names and what tfrecipe or other tools left in it.

    With `observed`, the running command's stamp comes to depend on each file.
    """
    rules, logs = _Rules(folder, exclude, gitignore, context), set(names_below(folder, log_files()))
    names, by_products = [], []
    for name, entry in walk(folder, lambda name: rules.skips(name) or name in logs):
        if entry.is_file(follow_symlinks=False) and rules.is_by_product(name):
            by_products.append(name)
            continue
        # A link cannot change but by changing its folder.
        if observed and not entry.is_symlink():
            observe(entry.path)
        names.append(name)
    return Selection(names, by_products, rules.exclusions.unmatched())


def path_filter(
    folder: Path, exclude: Sequence[str], gitignore: bool, context: Context
) -> Callable[[str], bool]:
    """Return a test for the names below `folder` that `select` leaves out."""
    names = set(select(folder, exclude, gitignore, context).names)
    return lambda name: name not in names


def record_outputs(paths: Iterable[Path], lock: Lock, context: Context) -> None:
    """Keep files or folders that tfrecipe wrote out of the lock's source folders, from now on."""
    sources = (pin for node in lock.components.values() for pin in node.sources)
    pins = [pin for pin in sources if isinstance(pin, FolderPin | EditablePin)]
    outputs = list(paths) if pins else []
    for pin in pins:
        folder = context.absolute(pin.path)
        if not (inside := names_below(folder, outputs)):
            continue
        rules = _Rules(folder, pin.exclude, pin.gitignore, context)
        if new := [name for name in inside if rules.admits_unasked(name) and name.isprintable()]:
            # A user may be able to write to a log there, and yet create no file.
            with suppress(PermissionError):
                extend_record(folder, new)
                context.reporter.note(
                    f"{', '.join(new)} will stay out of the source; see {display_path(folder / RECORD)}"
                )


def cache_folders(settings: Settings) -> list[Path]:
    """List the binary caches that are folders on this machine."""
    return [Path(unquote(urlsplit(url).path)) for url in settings.caches if url.startswith("file:")]


class _Rules:
    """Judges the names in one folder."""

    def __init__(self, folder: Path, exclude: Sequence[str], gitignore: bool, context: Context) -> None:
        self._is_ignored = ignore_test(folder) if gitignore else lambda name: False
        self.exclusions = Exclusions(exclude)
        self._folder = folder
        self._outputs = set(recorded_outputs(folder))
        # A project may be its own source. Its lock cannot hold a hash of itself, nor is the recipe an input.
        settings, lock = context.settings, context.lock_file
        locks = lock.parent if lock.parent.name == "locks" else lock
        own = [locks, context.recipe_file, settings.home, settings.build_dir]
        self._own = set(names_below(folder, filter(None, own)))

    def skips(self, name: str) -> bool:
        verdict = self.exclusions.verdict(name)
        if name.rpartition("/")[2] in IGNORED_NAMES or name in self._own:
            return True
        return (name in self._outputs or self._is_ignored(name)) if verdict is None else verdict

    def is_by_product(self, name: str) -> bool:
        is_log = _JOB_LOG.fullmatch(name.rpartition("/")[2])
        is_lock = name.endswith(".lock") and is_lock_file(self._folder / name)
        return bool(is_log or is_lock) and self.exclusions.verdict(name) is None

    def admits_unasked(self, name: str) -> bool:
        """Return whether a name would be part of the source, though no pattern asks for it."""
        path = PurePosixPath(name)
        if any(self.skips(str(part)) for part in (path, *path.parents[:-1])):
            return False
        return self.exclusions.verdict(name) is None and not self.is_by_product(name)
