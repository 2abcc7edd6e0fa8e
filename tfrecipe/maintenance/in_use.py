"""Find what this machine's processes use in a store, whichever way they came to it.

A modulefile, a kernel, a virtualenv or a full path starts a program without tfrecipe, so it holds no lease.
But /proc shows the paths in its variables and arguments, and its program, folder, libraries and open files.
"""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tfrecipe.environment import generations
from tfrecipe.store import inventory
from tfrecipe.store.inventory import StoreItem
from tfrecipe.store.lease import process_status

# These names are hashes of paths, so they also match where a container shows the store in another place.
_ENVIRONMENT = re.compile(r"/entries/([0-9a-f]{32})-env\b")
_GENERATION = re.compile(rf"/profiles/(\d+/[0-9a-f]{{16}}-[\w.+-]*)/(\d+|{generations.CURRENT})\b")
_SEARCH_PATHS = ("TFRECIPE_ENV", "PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
# Links are followed in the first arguments only, where a program and its script are.
_FOLLOWED_ARGUMENTS, _MOST_LINKS = 8, 40
# Some file systems keep whole seconds only.
_SLACK_SECONDS = 2


def tokens_in_use(items: Sequence[StoreItem], folders: Sequence[Path], now: float) -> dict[str, str]:
    """Map the token of each item that a process uses to that process's number.

    `folders` are those that hold the items, and `now` is the time by the store's clock.
    """
    scan, boot = _Scan(items, folders), now - time.clock_gettime(time.CLOCK_BOOTTIME)
    found: dict[str, str] = {}
    for pid in sorted(filter(str.isdigit, os.listdir("/proc")), key=int):
        with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            started = boot + int(process_status(pid).start) / os.sysconf("SC_CLK_TCK")
            for token in scan.tokens_of(Path("/proc", pid), started):
                found.setdefault(token, pid)
    return found


class _Scan:
    """Recognizes a store's items in what /proc shows of a process."""

    def __init__(self, items: Sequence[StoreItem], folders: Sequence[Path]) -> None:
        self._generations = [item for item in items if item.kind == inventory.GENERATION]
        # Every Python in an environment names the bytecode cache, and none depends on it.
        self._tokens = {str(item.path): item.token for item in items if item.kind != inventory.CACHE}
        self._folders = {name: folder for folder in folders for name in (str(folder), str(folder.resolve()))}
        self._followed: dict[str, list[str]] = {}

    def tokens_of(self, process: Path, started: float) -> Iterator[str]:
        """Yield the tokens of the items that a process uses."""
        text = "\0".join(self._texts(process))
        yield from _ENVIRONMENT.findall(text)
        for profile, name in set(_GENERATION.findall(text)):
            yield from self._since(profile, started) if name == generations.CURRENT else [f"{profile}/{name}"]
        for spelling, folder in self._folders.items():
            for below in set(re.findall(rf"{re.escape(spelling)}((?:/[\w.+@-]+){{1,3}})", text)):
                path = Path(f"{folder}{below}")
                yield from filter(None, (self._tokens.get(str(each)) for each in (path, *path.parents)))

    def _since(self, profile: str, started: float) -> Iterator[str]:
        """Yield each generation that `current` has led to while a process ran, as it may be in any."""
        for item in self._generations:
            if item.token.startswith(f"{profile}/") and generations.was_current_since(
                item.path, started - _SLACK_SECONDS
            ):
                yield item.token

    def _texts(self, process: Path) -> Iterator[str]:
        """Yield whatever may name a file that a process uses. Of another user's, only the arguments show."""
        variables, arguments, maps = (_read(process / name) for name in ("environ", "cmdline", "maps"))
        folder, program = _target(process / "cwd"), _target(process / "exe")
        yield from (variables, arguments, maps, folder, program)
        with suppress(OSError):
            yield from map(_target, (process / "fd").iterdir())
        paths = [word for word in arguments.split("\0")[:_FOLLOWED_ARGUMENTS] if "/" in word]
        for name, _, value in (variable.partition("=") for variable in variables.split("\0")):
            paths += value.split(":") if name in _SEARCH_PATHS else ()
        # Another user's paths are not followed, as that could mount their file systems.
        for path in (os.path.join(folder, path) for path in paths if folder):
            if path not in self._followed:
                self._followed[path] = list(_through_links(path))
            yield from self._followed[path]


def _through_links(path: str) -> Iterator[str]:
    """Yield each link that a path leads through, and its end. `realpath` alone would hide `current`."""
    reached, parts, links = "/", path.split("/")[::-1], 0
    while parts and links < _MOST_LINKS:
        reached = os.path.normpath(os.path.join(reached, parts.pop()))
        try:
            target = os.readlink(reached)
        except FileNotFoundError:
            break
        except OSError:
            continue
        yield reached
        reached, links = "/" if os.path.isabs(target) else os.path.dirname(reached), links + 1
        parts += target.split("/")[::-1]
    yield reached


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""


def _target(link: Path) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""
