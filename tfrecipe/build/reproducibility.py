"""Name the files in which two builds of one node differ."""

import zipfile
from contextlib import suppress
from pathlib import Path

from tfrecipe.store.manifest import Manifest
from tfrecipe.store.store import Entry


def differences(entry: Entry, other: Path, manifest: Manifest) -> list[str]:
    """Compare a store entry with a second build, and return a line for each file that differs.

    For a zip file such as a wheel, the line also names the members that differ.
    """
    lines = []
    for name in sorted(entry.manifest.keys() | manifest.keys()):
        if name not in manifest:
            lines.append(f"{name} (only in the first build)")
        elif name not in entry.manifest:
            lines.append(f"{name} (only in the second build)")
        elif manifest[name] != entry.manifest[name]:
            members = _differing_members(entry.path / name, other / name)
            lines.append(f"{name} (inside it: {', '.join(members)})" if members else name)
    return lines


def _differing_members(first: Path, second: Path) -> list[str]:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(first) as one, zipfile.ZipFile(second) as two:
        before, after = (
            {(member.filename, member.CRC) for member in zipped.infolist()} for zipped in (one, two)
        )
        return sorted({name for name, _ in before ^ after})
    return []
