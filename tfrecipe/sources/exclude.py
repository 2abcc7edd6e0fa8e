"""Match the names in a folder against the patterns of `exclude`."""

import fnmatch
import re
import unicodedata
from collections.abc import Iterator, Sequence

from tfrecipe.errors import InputError

# Braces and `**/` multiply a pattern, so a short one could otherwise stand for millions.
_MAX_ALTERNATIVES = 1024
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_ANY_FOLDERS = re.compile(r"(?<![^/])\*\*/")


class Pattern:
    """One pattern of `exclude`. With a slash it matches from the folder's top, and else at any depth."""

    def __init__(self, written: str) -> None:
        self.written = written
        self.is_negated = written.startswith("!")
        text = _composed(written.removeprefix("!"))
        # A file's name may hold what looks like syntax, so the text also stands for itself.
        spellings = {text, *_alternatives(text.strip().replace("\\", "/").replace("[^", "[!"))}
        anchored = {_without_dots(glob) for glob in spellings if "/" in glob.rstrip("/")}
        floating = {glob.rstrip("/") for glob in spellings if "/" not in glob.rstrip("/")}
        self._anchored, self._floating = _compiled(anchored), _compiled(floating)

    def matches(self, name: str) -> bool:
        """Return whether the pattern matches a path that is relative to the folder."""
        name = _composed(name)
        return bool(self._anchored.match(name) or self._floating.match(name.rpartition("/")[2]))


class Exclusions:
    """Applies a list of patterns, and remembers which of them have matched."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [Pattern(written) for written in patterns]
        self._matched: set[Pattern] = set()

    def verdict(self, name: str) -> bool | None:
        """Return whether the last pattern that matches a name excludes it, or None if none matches."""
        matching = [pattern for pattern in self._patterns if pattern.matches(name)]
        self._matched.update(matching)
        return not matching[-1].is_negated if matching else None

    def unmatched(self) -> list[Pattern]:
        """List the patterns that have matched none of the names so far."""
        return [pattern for pattern in self._patterns if pattern not in self._matched]


def _alternatives(glob: str) -> Iterator[str]:
    """Yield plain globs that together match what a glob with braces and `**/` does."""
    pending = [glob]
    for _ in range(_MAX_ALTERNATIVES):
        if not pending:
            return
        text = pending.pop()
        if found := _BRACES.search(text):
            choices = [choice.strip() for choice in found[1].split(",")]
        elif found := _ANY_FOLDERS.search(text):
            # In fnmatch a star also matches slashes, so these stand for no folder and for any number.
            choices = ["./", "*/"]
        else:
            yield text
            continue
        pending += [text[: found.start()] + choice + text[found.end() :] for choice in choices]
    message = f"the `exclude` pattern {glob[:200]!r} has too many alternatives"
    raise InputError("bad-recipe", message, "Split it into several patterns.")


def _without_dots(glob: str) -> str:
    return "/".join(part for part in glob.split("/") if part not in ("", "."))


def _compiled(globs: set[str]) -> re.Pattern[str]:
    """Compile one expression that matches any of the globs, either as a glob or letter for letter."""
    return re.compile("|".join(rf"{fnmatch.translate(g)}|{re.escape(g)}\Z" for g in globs) or "(?!)")


def _composed(text: str) -> str:
    # macOS stores accents decomposed, while editors write them composed.
    return unicodedata.normalize("NFC", text)
