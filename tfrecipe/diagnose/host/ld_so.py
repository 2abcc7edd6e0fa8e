"""Find where the host's dynamic loader looks, and which copies of NVIDIA's libraries it would pick."""

import os
import re
import struct
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

import attrs

from tfrecipe.diagnose.binary import sonames
from tfrecipe.diagnose.binary.elf import X86_64, Binary, is_elf, read_binary
from tfrecipe.diagnose.binary.reader import FileBlob, MalformedError

_DEFAULT_FOLDERS = (
    "lib/x86_64-linux-gnu",
    "usr/lib/x86_64-linux-gnu",
    "lib64",
    "usr/lib64",
    "lib",
    "usr/lib",
)
# Where installers put libraries without telling the loader.
_PREFIXES = ("usr/local/cuda*", "opt/cuda*", "usr/lib/cuda", "usr/local/nccl*", "usr/local/cudnn*")
_PREFIX_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")
_INSIDE = ("lib64", "lib", "extras/CUPTI/lib64")
_REPORTED = {
    "libcuda": "driver",
    "libcudart": "cuda",
    "libcudnn": "cudnn",
    "libnccl": "nccl",
    "libcupti": "cupti",
}

_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER, _CACHE_ENTRY = struct.Struct("<20xI24x"), struct.Struct("<iII12x")
_FOR_X86_64 = 0x0303


@attrs.frozen(kw_only=True)
class Copy:
    """This is one copy of an NVIDIA library on the host.

    `picked` says that the loader chooses it for its soname.
    """

    component: str
    soname: str
    version: str | None
    path: Path
    picked: bool


def links_of(path: Path) -> Binary | None:
    """Read an ELF file's dynamic linking information, or return None if it is not a readable ELF file."""
    try:
        with path.open("rb") as file:
            blob = FileBlob(file)
            return read_binary(blob, str(path), links_only=True) if is_elf(blob) else None
    except (OSError, MalformedError):
        return None


class Loader:
    """Imitates the dynamic loader's search: LD_LIBRARY_PATH, ld.so.cache, then the default folders."""

    def __init__(self, variables: Mapping[str, str], root: Path = Path("/")) -> None:
        self._variables, self._root = variables, root
        self._first = [
            Path(folder) for folder in re.split("[:;]", variables.get("LD_LIBRARY_PATH", "")) if folder
        ]
        self._last = [root / folder for folder in _DEFAULT_FOLDERS]

    def find(self, soname: str) -> Path | None:
        """Return the file that a program with no RPATH would load for a soname, or None.

        Like the loader, this skips files for other processors.
        """
        cached = self.cache.get(soname)
        places = [
            *(f / soname for f in self._first),
            *filter(None, [cached]),
            *(f / soname for f in self._last),
        ]
        return next((path for path in places if (found := links_of(path)) and found.machine == X86_64), None)

    @cached_property
    def cache(self) -> dict[str, Path]:
        """Map each x86-64 soname in ld.so.cache to its path. An unreadable cache counts as empty."""
        try:
            data = (self._root / "etc/ld.so.cache").read_bytes()
            # Before glibc 2.32, a table in an older format comes first.
            data = data[data.index(_CACHE_MAGIC) :]
            (count,) = _CACHE_HEADER.unpack_from(data)
            entries = list(_CACHE_ENTRY.iter_unpack(data[_CACHE_HEADER.size :][: count * _CACHE_ENTRY.size]))
        except (OSError, ValueError, struct.error):
            return {}

        def text(at: int) -> str:
            return os.fsdecode(data[at : data.find(b"\0", at)])

        return {
            text(name): self._root / text(path).lstrip("/")
            for flags, name, path in reversed(entries)
            if flags == _FOR_X86_64
        }

    def nvidia_copies(self) -> list[Copy]:
        """List the copies of NVIDIA's main libraries, on the loader's path or in common prefixes."""
        copies = []
        for real in dict.fromkeys(Path(os.path.realpath(path)) for path in self._candidates()):
            if not (binary := links_of(real)) or binary.machine != X86_64:
                continue
            soname = binary.soname or real.name
            if component := _REPORTED.get(sonames.split(soname)[0]):
                picked = self.find(soname)
                version = sonames.split(real.name)[1]
                copies.append(
                    Copy(
                        component=component,
                        soname=soname,
                        version=version if "." in version else None,
                        path=real,
                        picked=bool(picked and picked.samefile(real)),
                    )
                )
        order = list(_REPORTED.values())
        return sorted(copies, key=lambda copy: (order.index(copy.component), copy.soname, not copy.picked))

    def _candidates(self) -> Iterator[Path]:
        prefixes = [Path(self._variables[name]) for name in _PREFIX_VARIABLES if self._variables.get(name)]
        prefixes += [prefix for pattern in _PREFIXES for prefix in sorted(self._root.glob(pattern))]
        folders = [*self._first, *(path.parent for path in self.cache.values()), *self._last]
        for folder in dict.fromkeys([*folders, *(prefix / name for prefix in prefixes for name in _INSIDE)]):
            try:
                names = sorted(os.listdir(folder))
            except OSError:
                continue
            yield from (folder / name for name in names if sonames.split(name)[0] in _REPORTED)
