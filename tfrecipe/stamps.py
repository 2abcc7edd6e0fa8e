"""Stamps: proof that a command's answer still holds, from one `stat` per file that it depended on.

Whatever reads or looks for an input calls `observe` first. A command that ends in a lasting state calls
`settle`, and its answer is then stored with all that was observed. A run that finds a stamp loads little
but this module, so it imports nothing slow.
"""

import hashlib
import marshal
import os
import sys
import time

FORMAT = 1
# Beside TFRECIPE_*: what decides which settings apply, and whether a test has a GPU.
_VARIABLES = ("HOME", "XDG_CONFIG_DIRS", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "CUDA_VISIBLE_DEVICES")
_NO_SETTINGS = ("TFRECIPE_ENV", "TFRECIPE_UNDO")
# A file that changes twice within one tick of its file system's clock shows only the first change.
_SECOND = 10**9
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND

Signature = tuple[int, int, int, int] | None
Answer = dict[str, object]


def _signature(path: str) -> Signature:
    """With the change time, which no program can set back."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino


class Recording:
    """While this is entered, observations are kept."""

    current: "Recording | None" = None

    def __init__(self, words: list[str]) -> None:
        self._words = words
        self.signatures: dict[str, Signature] = {}
        self.home: str | None = None
        self.too_recent = False

    def __enter__(self) -> "Recording":
        Recording.current = self
        return self

    def __exit__(self, *_: object) -> None:
        Recording.current = None

    @property
    def is_settled(self) -> bool:
        return self.home is not None and not self.too_recent

    def keep(self, answer: Answer) -> None:
        """A stamp only saves time, so a store that cannot take it is no fault."""
        if self.home is None or self.too_recent:
            return
        file = _file(self.home, name := _name(self._words))
        temporary = f"{file}.{os.getpid()}"
        try:
            os.makedirs(os.path.dirname(file), 0o700, exist_ok=True)
            with open(temporary, "wb") as output:
                marshal.dump((name, list(self.signatures), list(self.signatures.values()), answer), output)
            os.replace(temporary, file)
        except OSError:
            pass


def observe(path: "os.PathLike[str] | str", own: bool = False) -> None:
    """`own` is for what this run has made itself, and replaces an earlier observation."""
    if (recording := Recording.current) and (own or os.fspath(path) not in recording.signatures):
        recording.signatures[os.fspath(path)] = signature = _signature(os.fspath(path))
        if signature:
            tick = (0 if own else _FINE_TICK) if signature[0] % _SECOND else _COARSE_TICK
            recording.too_recent |= abs(time.time_ns() - signature[0]) < tick


def mark_cacheable(home: "os.PathLike[str]") -> None:
    """The command would give the same answer again, until something that was observed changes."""
    if Recording.current:
        Recording.current.home = os.fspath(home)


class Stamp:
    def __init__(self, home: str, paths: list[str], signatures: list[Signature], answer: Answer) -> None:
        self.home, self.answer = home, answer
        self._paths, self._signatures = paths, signatures

    def is_valid(self) -> bool:
        return list(map(_signature, self._paths)) == self._signatures


def find_stamp(words: list[str]) -> Stamp | None:
    try:
        name = _name(words)
    except (OSError, ValueError, AttributeError):  # no current folder, or no Linux
        return None
    for home in _likely_homes(words):
        try:
            with open(_file(home, name), "rb") as file:
                written, paths, signatures, answer = marshal.loads(file.read())
            if written == name:
                return Stamp(home, paths, signatures, answer)
        except (OSError, ValueError, EOFError, TypeError):
            pass
    return None


def _name(words: list[str]) -> str:
    """A hash, since a variable may hold a password."""
    variables = sorted(
        (name, value)
        for name, value in os.environb.items()
        if name.startswith(b"TFRECIPE_") or os.fsdecode(name) in _VARIABLES
        if os.fsdecode(name) not in _NO_SETTINGS
    )
    host = (os.uname().nodename, os.confstr("CS_GNU_LIBC_VERSION"), os.getuid())
    request = (FORMAT, sys.version, __file__, host, os.getcwd(), words, variables)
    return hashlib.sha256(ascii(request).encode()).hexdigest()[:32]


def _file(home: str, name: str) -> str:
    return f"{home}/cache/stamps-{os.getuid()}/{name}"


def _likely_homes(words: list[str]) -> list[str]:
    """Guessed, since a TOML parser takes longer to load than all the rest.

    A wrong guess finds no stamp, or one that does not hold: every stamp has observed the settings.
    """
    if chosen := os.environ.get("TFRECIPE_HOME"):
        return [os.path.expanduser(chosen)]
    beside = [os.path.dirname(word) for word in words if "/" in word]
    shared = [
        os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"),
        *(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"),
    ]
    homes = []
    for folder in [".", *beside, *(f"{f}/.." for f in beside), *(f"{f}/tfrecipe" for f in shared)]:
        try:
            with open(f"{folder}/tfrecipe.toml", "rb") as file:
                lines = os.fsdecode(file.read()).replace("'", '"').splitlines()
        except OSError:
            continue
        named = [
            line.split('"')[1] for line in lines if line.lstrip("\ufeff ").startswith("home") and '"' in line
        ]
        homes += [os.path.join(folder, os.path.expanduser(home)) for home in named]
    return [*homes, f"{os.environ.get('XDG_DATA_HOME') or os.path.expanduser('~/.local/share')}/tfrecipe"]
