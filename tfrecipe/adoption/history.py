"""Asks git when a repository's code and dependencies were last worked on."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import attrs

_BOT = re.compile(r"\[bot\]|dependabot|renovate|snyk-bot|pyup-bot", re.IGNORECASE)
_MOST_COMMITS = 200
CODE = ("*.py", "*.ipynb")


@attrs.frozen
class Commit:
    """Describes one commit by its short id, its author's date and whether a bot wrote it."""

    id: str
    day: date
    by_bot: bool


def commits(root: Path, paths: Sequence[str]) -> list[Commit]:
    """List the latest commits that changed some paths. A folder that git does not track has none."""
    lines = _git(root, "log", "--no-show-signature", f"-{_MOST_COMMITS}", "--format=%h %as %an", "--", *paths)
    rows = (re.fullmatch(r"(\w+) (\d{4}-\d\d-\d\d) (.*)", line) for line in lines.splitlines())
    return [Commit(row[1], date.fromisoformat(row[2]), bool(_BOT.search(row[3]))) for row in rows if row]


def last_work(root: Path, paths: Sequence[str]) -> Commit | None:
    """Return the newest commit of some paths that a person made. A bot's bump proves nothing to work."""
    return max((c for c in commits(root, paths) if not c.by_bot), key=lambda c: c.day, default=None)


def is_shallow(root: Path) -> bool:
    """Return whether a clone lacks its earlier history, so that every file seems as new as the last edit."""
    return _git(root, "rev-parse", "--is-shallow-repository").strip() == "true"


def _git(root: Path, *words: str) -> str:
    if not shutil.which("git"):
        return ""
    # A repository's own settings could name a program for git to start, or a server to fetch from.
    command = ["git", "-c", "core.fsmonitor=false", "-C", str(root), *words]
    variables = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    done = subprocess.run(command, capture_output=True, env=variables | {"GIT_NO_LAZY_FETCH": "1"})
    return done.stdout.decode(errors="replace")
