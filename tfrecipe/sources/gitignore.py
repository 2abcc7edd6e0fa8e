"""Find what git ignores in a project, and what earlier builds and installs left there."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from tfrecipe.sources.exclude import Exclusions
from tfrecipe.stamps import observe

# What earlier builds and installs leave in a Python project, whether or not git ignores it.
_BUILD_LEFTOVERS = ("*.egg-info", "*.pyc", ".eggs", ".tox", "build/lib*", "build/bdist.*", "build/temp.*")
# A folder that holds one of these is a virtualenv or a conda environment.
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def ignore_test(folder: Path) -> Callable[[str], bool]:
    """Return a test for what a folder's .gitignore files name, and for environments and old builds."""
    from pathspec import GitIgnoreSpec

    leftovers = Exclusions(_BUILD_LEFTOVERS)

    @cache
    def patterns_in(parent: PurePosixPath) -> GitIgnoreSpec:
        observe(file := folder / parent / ".gitignore")
        patterns = GitIgnoreSpec([])
        for line in (
            file.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
            if file.is_file()
            else ()
        ):
            # git passes over a line that is no valid pattern.
            with suppress(ValueError):
                patterns += GitIgnoreSpec.from_lines([line])
        return patterns

    def is_ignored(name: str) -> bool:
        if leftovers.verdict(name):
            return True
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
