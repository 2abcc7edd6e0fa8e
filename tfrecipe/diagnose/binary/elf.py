"""Read what an ELF file asks of the loader, and the GPU code that it holds.

Tables are read in the order in which they lie, so that a member of a wheel is inflated twice at most.
General ELF libraries seek back and forth, which a compressed gigabyte does not allow.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import attrs

from tfrecipe.diagnose.binary import fatbin
from tfrecipe.diagnose.binary.reader import BLOCK, Blob, MalformedError
from tfrecipe.versions import numbers

MAGIC = b"\x7fELF"
X86_64 = "x86_64"

_MACHINES = {
    3: "i686",
    21: "ppc64",
    22: "s390x",
    40: "arm",
    62: X86_64,
    183: "aarch64",
    190: "cuda",
    243: "riscv",
}
_PT_LOAD, _PT_DYNAMIC = 1, 2
_NEEDED, _STRTAB, _STRSZ, _SONAME, _RPATH, _RUNPATH = 1, 5, 10, 14, 15, 29
_VERNEED, _VERNEEDNUM = 0x6FFFFFFE, 0x6FFFFFFF
_SHT_PROGBITS = 1
_LONGEST_STRING = 1 << 16
# How std::string is mangled under each of libstdc++'s two ABIs.
_STRING_MARKS = {"cxx11": (b"St7__cxx1112basic_string",), "pre-cxx11": (b"_ZNSs", b"_ZNKSs", b"RKSs")}
# The fields that are used: of the header, a segment, a section and a dynamic entry.
_LAYOUTS = {
    1: ("18xH8xII6xHHHHH", "III4xI", "II8xII", "iI"),
    2: ("18xH12xQQ6xHHHHH", "I4xQQ8xQ", "II16xQQ", "qQ"),
}


@attrs.frozen(kw_only=True)
class Binary:
    """Describes one ELF file.

    `needed` is in the loader's order. `glibc` and `glibcxx` are the newest symbol versions that it asks for.
    `sass` and `ptx` are of its fat binary sections, and the `embedded_` fields of the kernels among its data.
    """

    path: str
    size: int
    machine: str
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpaths: tuple[str, ...] = ()
    glibc: str | None = None
    glibcxx: str | None = None
    cxx_abi: str | None = None
    sass: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()
    embedded_sass: tuple[str, ...] = ()
    embedded_ptx: tuple[str, ...] = ()


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


def is_elf(blob: Blob) -> bool:
    """Return whether the bytes begin with ELF's magic number."""
    return blob.size >= len(MAGIC) and blob.read(0, len(MAGIC)) == MAGIC


def read_binary(blob: Blob, path: str, links_only: bool = False) -> Binary:
    """Describe an ELF file. With `links_only`, skip the C++ ABI and the GPU code, which reads far less."""
    elf = _Elf(blob)
    entries = elf.dynamic_entries()
    sections = [] if links_only else elf.gpu_sections()
    tags = dict(entries)
    versions = list(elf.needed_versions(tags))
    named = [value for tag, value in entries if tag in (_NEEDED, _SONAME, _RPATH, _RUNPATH)]
    strings, abi = elf.strings(tags, [*named, *versions], with_abi=not links_only)
    code: set[tuple[int, str]] = set()
    embedded: set[tuple[int, str]] = set()
    for offset, size, is_data in sections:
        if is_data:
            embedded.update(fatbin.embedded_gpu_code(blob, offset, size))
        else:
            code.update(fatbin.gpu_code(blob, offset, size))
    # The loader ignores RPATH where there is a RUNPATH.
    search = strings.get(tags.get(_RUNPATH, tags.get(_RPATH, -1)), "")
    return Binary(
        path=path,
        size=blob.size,
        machine=elf.machine,
        soname=strings.get(tags.get(_SONAME, -1)),
        needed=tuple(strings[value] for tag, value in entries if tag == _NEEDED),
        rpaths=tuple(filter(None, search.split(":"))),
        glibc=_newest_of("GLIBC_", (strings[value] for value in versions)),
        glibcxx=_newest_of("GLIBCXX_", (strings[value] for value in versions)),
        cxx_abi=abi,
        sass=in_order(capability for kind, capability in code if kind == fatbin.SASS),
        ptx=in_order(capability for kind, capability in code if kind == fatbin.PTX),
        embedded_sass=in_order(capability for kind, capability in embedded if kind == fatbin.SASS),
        embedded_ptx=in_order(capability for kind, capability in embedded if kind == fatbin.PTX),
    )


def in_order(versions: Iterable[str]) -> tuple[str, ...]:
    """Sort versions numerically, without duplicates."""
    return tuple(sorted(set(versions), key=lambda version: (numbers(version), version)))


def newest(versions: Iterable[str | None]) -> str | None:
    """Return the highest version, ignoring None and anything that is not a version."""
    return max((version for version in versions if version and numbers(version)), key=numbers, default=None)


def _newest_of(prefix: str, names: Iterable[str]) -> str | None:
    return newest(name.removeprefix(prefix) for name in names if name.startswith(prefix))


class _Elf:
    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        width, order = blob.read(len(MAGIC), 2)
        if width not in _LAYOUTS or order not in (1, 2):
            raise MalformedError("its ELF header is damaged")
        self._order = "<" if order == 1 else ">"
        header, segment, self._section, self._dynamic = (
            struct.Struct(self._order + f) for f in _LAYOUTS[width]
        )
        machine, segments, self._sections, *counts = blob.unpack(header, 0)
        segment_size, segment_count, self._section_size, self._section_count, self._names_index = counts
        self.machine = _MACHINES.get(machine, f"machine {machine}")
        self._segments = [
            _Segment(*blob.unpack(segment, segments + index * segment_size)) for index in range(segment_count)
        ]

    def dynamic_entries(self) -> list[tuple[int, int]]:
        entries = []
        for segment in (segment for segment in self._segments if segment.kind == _PT_DYNAMIC):
            table = self.blob.read(
                segment.offset, min(segment.size, BLOCK) // self._dynamic.size * self._dynamic.size
            )
            for tag, value in self._dynamic.iter_unpack(table):
                if not tag:
                    break
                entries.append((tag, value))
        return entries

    def gpu_sections(self) -> list[tuple[int, int, bool]]:
        """List the offset and size of each section that may hold GPU code, and whether it has other data."""
        sections = [
            self.blob.unpack(self._section, self._sections + index * self._section_size)
            for index in range(self._section_count)
        ]
        if self._names_index >= len(sections):
            return []
        _, _, offset, size = sections[self._names_index]
        names = self.blob.read(offset, min(size, 8 * BLOCK))
        data = tuple(name + b"\0" for name in fatbin.DATA_SECTIONS)
        wanted = (*data, *(name + b"\0" for name in fatbin.SECTIONS))
        return sorted(
            (offset, size, names.startswith(data, name))
            for name, kind, offset, size in sections
            if kind == _SHT_PROGBITS and names.startswith(wanted, name)
        )

    def needed_versions(self, tags: dict[int, int]) -> Iterator[int]:
        """Yield the string table offset of each symbol version that the file needs."""
        if _VERNEED not in tags:
            return
        library, version = struct.Struct(self._order + "2xH4xII"), struct.Struct(self._order + "8xII")
        offset = self._offset_of(tags[_VERNEED])
        for _ in range(tags.get(_VERNEEDNUM, 0)):
            count, step, next_library = self.blob.unpack(library, offset)
            at = offset
            for _ in range(count):
                at += step
                name, step = self.blob.unpack(version, at)
                yield name
            if not next_library:
                return
            offset += next_library

    def strings(
        self, tags: dict[int, int], wanted: list[int], with_abi: bool
    ) -> tuple[dict[int, str], str | None]:
        """Return the strings at the `wanted` offsets, and the C++ ABI that most symbols show."""
        if not wanted:
            return {}, None
        if _STRTAB not in tags or max(wanted) >= (size := tags.get(_STRSZ, 0)):
            raise MalformedError("its dynamic section names strings that it does not have")
        start = self._offset_of(tags[_STRTAB])
        strings: dict[int, str] = {}
        marks = dict.fromkeys(_STRING_MARKS, 0)
        for at in range(0, size, BLOCK):
            if with_abi:
                block = self.blob.read(start + at, min(BLOCK, size - at))
                for abi, spellings in _STRING_MARKS.items():
                    marks[abi] += sum(map(block.count, spellings))
            for place in sorted({place for place in wanted if at <= place < at + BLOCK}):
                text = self.blob.read(start + place, min(_LONGEST_STRING, size - place))
                strings[place] = os.fsdecode(text[: text.find(b"\0")])
        return strings, max(marks, key=marks.__getitem__) if any(marks.values()) else None

    def _offset_of(self, address: int) -> int:
        for segment in self._segments:
            if segment.kind == _PT_LOAD and 0 <= address - segment.address < segment.size:
                return segment.offset + address - segment.address
        raise MalformedError("its dynamic section points outside the file")
