"""Fingerprint the files of a `host` component, so that replacing any of them changes its key."""

import json
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import attrs

from tfrecipe.catalog.roles import roles
from tfrecipe.digest import hash_file, hash_value
from tfrecipe.files import write_atomically
from tfrecipe.prefix.search_paths import SYSTEM_PREFIXES
from tfrecipe.sources.folder_selection import IGNORED_NAMES
from tfrecipe.sources.host import HostComponent
from tfrecipe.store.store import Store

# A larger component, such as a data set, would take minutes to read. Sizes and times speak for it.
_MAX_READ_BYTES, _MAX_READ_FILES = 4 << 30, 20_000
# A file that changes twice within one tick of its file system's clock shows only the first change.
_TICK_NS = 2 * 10**9


@attrs.frozen
class HostFiles:
    """Describes a host component's files: a hash of them all, and when the last of them changed."""

    fingerprint: str
    changed_ns: int


def survey_host(found: HostComponent, role: str | None, store: Store) -> HostFiles:
    """Fingerprint the files that a build can read of a host component."""
    files = dict(_walk(_tops(found, role), found.prefix, store.home))
    changed = max((max(s.st_ctime_ns, os.lstat(path).st_ctime_ns) for path, s in files.items()), default=0)
    regular = {path: status for path, status in files.items() if stat.S_ISREG(status.st_mode)}
    size = sum({status.st_ino: status.st_size for status in regular.values()}.values())
    is_small = size <= _MAX_READ_BYTES and len(regular) <= _MAX_READ_FILES
    hashes = _hashes(regular, f"{found.prefix} {role} {found.program}", store) if is_small else {}
    listing = {
        path: [status.st_size, hashes.get(path, status.st_mtime_ns), bool(status.st_mode & stat.S_IXUSR)]
        for path, status in regular.items()
    }
    return HostFiles(hash_value(listing), changed)


def _tops(found: HostComponent, role: str | None) -> list[Path]:
    """List the files and folders that make up a component. A prefix may hold much else."""
    tops = [found.program.resolve()] if found.program else []
    is_system = found.prefix in SYSTEM_PREFIXES
    if role and (probe := roles()[role].probe):
        minor = ".".join((found.version or "").split(".")[:2])
        patterns = (*probe.files, *(() if is_system else probe.own_folders))
        return tops + [path for p in patterns for path in found.prefix.glob(p.format(version=minor))]
    return tops if is_system else tops + found.folders()


def _walk(tops: Iterable[Path], prefix: Path, store: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Yield every file and folder at or below `tops`. Links are followed, as a build follows them."""
    pending = sorted(map(str, tops), reverse=True)
    seen = {str(folder) for folder in (*prefix.parents, *SYSTEM_PREFIXES, store)}
    while pending:
        # A dangling link or an unreadable folder gives a build nothing either.
        with suppress(OSError):
            status = os.stat(path := pending.pop())
            if not stat.S_ISDIR(status.st_mode):
                yield path, status
            elif (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                yield path, status
                pending += (
                    f"{path}/{name}" for name in sorted({*os.listdir(path)} - IGNORED_NAMES, reverse=True)
                )


def _hashes(files: dict[str, os.stat_result], component: str, store: Store) -> dict[str, str]:
    """Hash each readable file. The store remembers the hashes, so that only changed files are read again."""
    memo = store.place("cache", "host-files") / hash_value([os.uname().nodename, component])[:32]
    known: dict[str, str] = {}
    with suppress(OSError, ValueError, TypeError):
        known = dict(json.loads(memo.read_bytes()))
    hashes, lasting, settled = {}, dict[str, str](), time.time_ns() - _TICK_NS
    for path, status in files.items():
        signature = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        with suppress(OSError):
            hashes[path] = known.get(signature) or lasting.get(signature) or hash_file(path)
            if status.st_ctime_ns < settled:
                lasting[signature] = hashes[path]
    # A dry run must not create the store, and one that is read-only only costs time.
    if lasting != known and (store.home / "format").is_file():
        with suppress(OSError):
            write_atomically(store.folder("cache", "host-files") / memo.name, json.dumps(lasting).encode())
    return hashes
