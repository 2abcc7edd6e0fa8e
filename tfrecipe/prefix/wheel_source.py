"""Presents a wheel to `installer` as leniently as pip reads it."""

import stat
import zipfile
from collections.abc import Iterator
from typing import BinaryIO, cast

from installer.sources import WheelContentElement, WheelFile

from tfrecipe.archive.paths import parts_of


class LenientWheel(WheelFile):
    """Reads a wheel by its members alone, whatever its RECORD says and however its folders are spelt.

    Published wheels have unquoted commas in RECORD, names that begin with `./`, and a `.data` folder whose
    case or version is not the file name's. The lock's hash vouches for the content, and RECORD is rewritten.
    """

    def __init__(self, zipped: zipfile.ZipFile) -> None:
        super().__init__(zipped)
        self._members = [(parts_of(member.filename), member) for member in zipped.infolist()]
        self._open = zipped.open

    @property
    def dist_info_filenames(self) -> list[str]:
        """List the files in the .dist-info folder. `installer`'s own way is slow for a large wheel."""
        start = f"{self.dist_info_dir}/"
        names = (member.filename for _, member in self._members if not member.is_dir())
        return [name.removeprefix(start) for name in names if name.startswith(start)]

    def get_contents(self) -> Iterator[WheelContentElement]:
        """Yield each file's name as `installer` expects it, its content, and whether it is executable."""
        for parts, member in self._members:
            if member.is_dir() or not parts:
                continue
            top = self.data_dir if len(parts) > 1 and parts[0].endswith(".data") else parts[0]
            mode = member.external_attr >> 16
            with self._open(member) as stream:
                record = ("/".join([top, *parts[1:]]), "", "")
                yield record, cast("BinaryIO", stream), bool(stat.S_ISREG(mode) and mode & 0o111)
