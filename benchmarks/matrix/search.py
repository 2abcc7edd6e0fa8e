"""Finds by bisection where a project's releases stop working."""

from collections.abc import Callable, Sequence

# Says whether a version works, or gives None if it cannot be installed.
Works = Callable[[str], bool | None]

_GUESSES = (0, -1, 1, -2, 2)


def find_working(versions: Sequence[str], guess: int, works: Works) -> int | None:
    """Return the index of a working version at or near the guess, or None."""
    nearby = (guess + step for step in _GUESSES)
    return next((index for index in nearby if 0 <= index < len(versions) and works(versions[index])), None)


def find_bound(beyond: Sequence[str], works: Works) -> None:
    """Probe until the last working version is next to the first failing one.

    `beyond` leads away from a version that works. Most often either all of it works or none does, so its far
    end and its near end are tried before the middle.
    """
    open_versions, ends = list(beyond), [-1, 0]
    while open_versions:
        index = ends[0] % len(open_versions) if ends else len(open_versions) // 2
        outcome = works(open_versions[index])
        if outcome is None:
            del open_versions[index]
            continue
        del ends[:1]
        open_versions = open_versions[index + 1 :] if outcome else open_versions[:index]
