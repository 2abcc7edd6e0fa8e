"""Saves a command's result in a stamp, which is revalidated by one `stat` per file that it depended on.

Whatever reads or looks for an input calls `observe` first. A command that ends in a lasting state calls
`mark_cacheable`, and its result is then stored with the signatures of all observed files. A run that finds
a stamp loads little but this module, so this module must import nothing slow.
"""

import hashlib
import marshal
import os
import sys
import time

FORMAT = 1
# Besides TFRECIPE_*, these variables decide which settings apply and whether a test has a GPU.
_VARIABLES = ("HOME", "XDG_CONFIG_DIRS", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "CUDA_VISIBLE_DEVICES")
_IGNORED_VARIABLES = ("TFRECIPE_ENV", "TFRECIPE_UNDO")
# A file that changes twice within one tick of its file system's clock shows only the first change.
_SECOND = 10**9
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND

Signature = tuple[int, int, int, int] | None
Answer = dict[str, object]


def _signature(path: str) -> Signature:
    """Return what shows that a file has changed, or None if the file is missing.

    The signature includes the change time, which no program can set back.
    """
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino


class Recording:
    """Collects the files that a command observes, for as long as its `with` block lasts."""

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
        """Whether a stamp may be saved: the command is cacheable, and no input changed too recently."""
        return self.home is not None and not self.too_recent

    def keep(self, answer: Answer) -> None:
        """Save the result as a stamp, if allowed. A stamp only saves time, so write errors are ignored."""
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
    """Record that the running command depends on a path, whether or not the path exists.

    Pass `own` for a file that this run wrote itself; that replaces an earlier observation.
    """
    if (recording := Recording.current) and (own or os.fspath(path) not in recording.signatures):
        recording.signatures[os.fspath(path)] = signature = _signature(os.fspath(path))
        if signature:
            tick = (0 if own else _FINE_TICK) if signature[0] % _SECOND else _COARSE_TICK
            recording.too_recent |= abs(time.time_ns() - signature[0]) < tick


def mark_cacheable(home: "os.PathLike[str]") -> None:
    """Declare that the command would give the same result again, until an observed file changes."""
    if Recording.current:
        Recording.current.home = os.fspath(home)


class Stamp:
    """Holds a command's saved result, and the signatures of the files that the result depends on."""

    def __init__(self, home: str, paths: list[str], signatures: list[Signature], answer: Answer) -> None:
        self.home, self.answer = home, answer
        self._paths, self._signatures = paths, signatures

    def is_valid(self) -> bool:
        """Return whether every observed file is unchanged."""
        return list(map(_signature, self._paths)) == self._signatures


def find_stamp(words: list[str]) -> Stamp | None:
    """Load the stamp saved for these command-line arguments, if any. The caller checks its validity."""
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
    """Name a stamp after the arguments, host and environment.

    It is a hash, as a variable may hold a password.
    """
    variables = sorted(
        (name, value)
        for name, value in os.environb.items()
        if name.startswith(b"TFRECIPE_") or os.fsdecode(name) in _VARIABLES
        if os.fsdecode(name) not in _IGNORED_VARIABLES
    )
    host = (os.uname().nodename, os.confstr("CS_GNU_LIBC_VERSION"), os.getuid())
    request = (FORMAT, sys.version, __file__, host, os.getcwd(), words, variables)
    return hashlib.sha256(ascii(request).encode()).hexdigest()[:32]


def _file(home: str, name: str) -> str:
    return f"{home}/cache/stamps-{os.getuid()}/{name}"


def _likely_homes(words: list[str]) -> list[str]:
    """Guess where the store is, because a TOML parser takes longer to load than all the rest.

    A wrong guess finds no stamp, or an invalid stamp: every stamp has observed the settings files.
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
