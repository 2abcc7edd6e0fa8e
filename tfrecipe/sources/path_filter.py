"""Decides which files of a local folder belong to its source."""

import fnmatch
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from tfrecipe.sources.base import Context
from tfrecipe.stamps import observe

# Tools leave these beside sources. If they were hashed, no two checkouts would match.
_IGNORED_NAMES = {".git", ".hg", ".svn", "__pycache__", ".DS_Store", ".ipynb_checkpoints"}
# What earlier builds and installs leave in a Python project, whether or not git ignores it.
_BUILD_LEFTOVERS = ("*.egg-info", "*.pyc", ".eggs", ".tox", "build/lib*", "build/bdist.*", "build/temp.*")
# A folder that holds one of these is a virtualenv or a conda environment.
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def path_filter(
    folder: Path, exclude: Sequence[str], gitignore: bool, context: Context
) -> Callable[[str], bool]:
    """Return a test for the names below `folder` that are left out.

    With `gitignore`, that includes what the folder's .gitignore files name, environments and old builds.
    """
    # A project may be its own source. Its locks cannot hold a hash of themselves, nor is the recipe an input.
    locks = context.lock_file.parent if context.lock_file.parent.name == "locks" else context.lock_file
    own = [locks, context.recipe_file, context.settings.home, context.settings.build_dir]
    ours = {path.relative_to(folder).as_posix() for path in own if path and path.is_relative_to(folder)}
    globs = (*exclude, *(_BUILD_LEFTOVERS if gitignore else ()))
    is_ignored = _ignore_test(folder) if gitignore else None

    def skip(name: str) -> bool:
        last = name.rsplit("/", 1)[-1]
        return (
            last in _IGNORED_NAMES
            or name in ours
            or any(fnmatch.fnmatchcase(name if "/" in g.rstrip("/") else last, g.strip("/")) for g in globs)
            or bool(is_ignored and is_ignored(name))
        )

    return skip


def _ignore_test(folder: Path) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    @cache
    def patterns_in(parent: PurePosixPath) -> GitIgnoreSpec:
        observe(file := folder / parent / ".gitignore")
        patterns = GitIgnoreSpec([])
        for line in file.read_text("utf-8-sig", "surrogateescape").splitlines() if file.is_file() else ():
            # git passes over a line that is no valid pattern.
            with suppress(ValueError):
                patterns += GitIgnoreSpec.from_lines([line])
        return patterns

    def is_ignored(name: str) -> bool:
        path = PurePosixPath(name)
        slash = "/" if os.path.isdir(folder / name) else ""
        if slash and any(os.path.exists(folder / name / mark) for mark in _ENVIRONMENT_MARKS):
            return True
        # The nearest file that has a matching pattern decides.
        verdicts = (
            patterns_in(up).check_file(f"{path.relative_to(up)}{slash}").include for up in path.parents
        )
        return next((verdict for verdict in verdicts if verdict is not None), False)

    return is_ignored
