"""Install each wheel once, into a store entry that all its users share."""

import configparser
import re
import warnings
import zipfile
import zlib
from contextlib import closing
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import IO

import attrs
from packaging.utils import canonicalize_name

from tfrecipe.digest import Sha256
from tfrecipe.errors import FetchError
from tfrecipe.files import first_line, replace_first_line, reset_times
from tfrecipe.lockfile.keys import Inputs, key_of
from tfrecipe.prefix.python import site_folder
from tfrecipe.store.store import Entry, StagingDir, Store

# installer warns when it skips a wheel's bytecode, which a user need not hear about.
warnings.filterwarnings("ignore", "Skip installing .* __pycache__", RuntimeWarning)
# The errors that installer lets escape for bad entry points or a name used twice.
_MALFORMED = (
    ValueError,
    KeyError,
    AssertionError,
    configparser.Error,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
)


@attrs.frozen
class Metadata:
    """Holds the fields of a package's METADATA file that tfrecipe uses."""

    name: str
    version: str
    requires: tuple[str, ...]
    requires_python: str = ""

    @classmethod
    def parse(cls, text: bytes) -> "Metadata":
        """Parse the headers of a METADATA file, and normalize the project's name."""
        headers = BytesHeaderParser().parsebytes(text)
        requires = tuple(" ".join(str(line).split()) for line in headers.get_all("Requires-Dist", []))
        name, version, python = (str(headers.get(key, "")).strip() for key in _HEADERS)
        return cls(canonicalize_name(name), version, requires, python)


_HEADERS = ("Name", "Version", "Requires-Python")
# The headers come first. What follows them is a description, of any length.
_METADATA_BYTES = 4 << 20


def wheel_metadata(wheel: Path | IO[bytes], filename: str) -> Metadata:
    """Read a wheel's METADATA. Raise `FetchError` if the file is not a wheel."""
    from tfrecipe.archive.zip import open_zip

    try:
        with open_zip(wheel) if isinstance(wheel, Path) else zipfile.ZipFile(wheel) as zipped:
            for name in zipped.namelist():
                if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                    with zipped.open(name) as metadata:
                        return Metadata.parse(metadata.read(_METADATA_BYTES))
    except (ValueError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise FetchError("bad-wheel", f"{filename} is not a wheel: {error}") from error
    raise FetchError("bad-wheel", f"{filename} is not a wheel: it has no .dist-info/METADATA")


def wheel_entry(filename: str, sha256: Sha256, python: str, store: Store) -> Entry:
    """Return the entry that holds a wheel once it is installed for a Python version."""
    return store.entry(key_of(_inputs(sha256, python)), canonicalize_name(filename.split("-")[0]))


def _inputs(sha256: Sha256, python: str) -> Inputs:
    return {"wheel": sha256, "python": python}


def installed_wheel(wheel: Path, filename: str, sha256: Sha256, python: str, store: Store) -> Entry:
    """Install a wheel for a Python version into its own entry, unless it is there, and return the entry.

    Its scripts run the `python` on PATH.
    """
    entry = wheel_entry(filename, sha256, python, store)

    def install(staging: StagingDir) -> None:
        _install(wheel, filename, staging, python, entry.name)
        reset_times(staging.path)

    store.make(entry, install, {"inputs": _inputs(sha256, python)})
    return entry


def _install(wheel: Path, filename: str, staging: StagingDir, python: str, project: str) -> None:
    import installer
    from installer.exceptions import InstallerError

    from tfrecipe.archive.zip import open_zip
    from tfrecipe.prefix.wheel_destination import SealingDestination
    from tfrecipe.prefix.wheel_source import LenientWheel

    site = site_folder(python)
    folders = {
        "purelib": site,
        "platlib": site,
        "scripts": "bin",
        "headers": f"include/python{python}/{project}",
        "data": "",
    }
    try:
        with open_zip(wheel) as zipped, closing(SealingDestination(staging, folders)) as destination:
            zipped.filename = filename  # installer reads the project's name from it
            installer.install(LenientWheel(zipped), destination, {"INSTALLER": b"tfrecipe\n"})
    except (InstallerError, *_MALFORMED) as error:
        raise FetchError(
            "bad-wheel", f"cannot install {filename}: {error}", "Choose another version."
        ) from error
    for script in filter(Path.is_file, staging.path.glob("bin/*")):
        # installer takes only a plain path for the interpreter.
        if first_line(script) == b"#!python\n":
            replace_first_line(script, b"#!/usr/bin/env python\n")
        script.chmod(0o755)


def installed_wheels_of(entry: Entry, python: str, store: Store, editable: bool = False) -> list[Entry]:
    """Install each wheel that a component's result contains, and return their entries."""
    return [
        installed_wheel(wheel, wheel.name, Sha256(item.content), python, store)
        for wheel in (entry.editable_wheels if editable else entry.wheels)
        if (item := entry.manifest.get(str(wheel.relative_to(entry.path))))
    ]
