"""Inspect a wheel or a shared library without running or unpacking it."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from email.parser import HeaderParser
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import attrs
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from tfrecipe.diagnose.binary import sonames
from tfrecipe.diagnose.binary.build_info import BuildRecord
from tfrecipe.diagnose.binary.elf import MAGIC, Binary, in_order, is_elf, newest, read_binary
from tfrecipe.diagnose.binary.reader import FileBlob, MalformedError, MemberBlob
from tfrecipe.errors import InputError
from tfrecipe.text import display_path

DRIVER_LIBRARY = "libcuda.so.1"

# Files that are not worth checking for ELF's magic number. A TensorFlow wheel has some ten thousand.
_TEXT_SUFFIXES = (".py", ".pyi", ".h", ".hpp", ".inc", ".cuh", ".proto", ".txt", ".json", ".md")
# What the loader never sees: the inputs of a linker or of the GPU's driver.
_OBJECT_SUFFIXES = (".o", ".cubin")
_LARGEST_RECORD = 1 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, UnicodeDecodeError)


@attrs.frozen(kw_only=True)
class Inspection:
    """An inspection says what a wheel or library needs and contains.

    Its fields are the keys of `inspect`'s JSON.

    `needs` are the sonames that must come from elsewhere: those `linked`, and those `loaded` at run time.
    """

    path: Path
    name: str | None
    version: str | None
    tags: tuple[str, ...]
    needs: tuple[str, ...]
    linked: tuple[str, ...]
    loaded: tuple[str, ...]
    cuda_build: bool
    cuda: str | None
    cudnn: str | None
    nccl: str | None
    sass: tuple[str, ...]
    ptx: tuple[str, ...]
    embedded_sass: tuple[str, ...]
    embedded_ptx: tuple[str, ...]
    glibc: str | None
    glibcxx: str | None
    cxx_abi: str | None
    rpaths: tuple[str, ...]
    # The largest first.
    libraries: tuple[Binary, ...]

    @property
    def core(self) -> list[Binary]:
        """List what an import loads, in load order: the largest library and its bundled dependencies."""
        by_name = {name: binary for binary in reversed(self.libraries) for name in names_of(binary)}
        core = list(self.libraries[:1])
        for binary in core:
            core += [by_name[name] for name in binary.needed if name in by_name and by_name[name] not in core]
        return core


@attrs.define
class _Contents:
    binaries: list[Binary] = attrs.Factory(list)
    name: str | None = None
    version: str | None = None
    tags: tuple[str, ...] = ()
    record: BuildRecord = attrs.Factory(BuildRecord)


def inspect_file(path: Path) -> Inspection:
    """Inspect a wheel or an ELF file. Raise `InputError` if it is unreadable, damaged or neither."""
    try:
        file = path.open("rb")
    except OSError as error:
        hint = "Give the path of a wheel or a shared library."
        raise InputError(
            "no-file", f"cannot read {display_path(path.absolute())}: {error.strerror}", hint
        ) from error
    with file:
        try:
            blob = FileBlob(file)
            contents = _Contents([read_binary(blob, path.name)]) if is_elf(blob) else _read_wheel(file)
        except (MalformedError, OSError, *_DAMAGE) as error:
            hint = (
                "`inspect` reads wheels and Linux shared libraries. If this is one, "
                "download or build it again."
            )
            raise InputError(
                "bad-wheel", f"cannot inspect {display_path(path.absolute())}: {error}", hint
            ) from error
    return _summary(path, contents)


def names_of(binary: Binary) -> set[str]:
    """Return the names by which another file can link to a binary: its file name and its soname."""
    return {PurePosixPath(binary.path).name, *filter(None, [binary.soname])}


def _read_wheel(file: BinaryIO) -> _Contents:
    begins_well = FileBlob(file).size > 1 and FileBlob(file).read(0, 2) == b"PK"
    # zipfile would also take a tar archive whose last member is a wheel.
    if not (begins_well and zipfile.is_zipfile(file)):
        raise MalformedError(
            "the archive is cut short" if begins_well else "it is neither a wheel nor an ELF file"
        )
    contents = _Contents()
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            try:
                _read_member(archive, file, member, contents)
            except (MalformedError, *_DAMAGE) as error:
                raise MalformedError(f"{member.filename}: {error}") from error
    if not contents.name and not contents.binaries:
        raise MalformedError("it is a zip archive with neither a wheel's metadata nor a library")
    return contents


def _read_member(
    archive: zipfile.ZipFile, file: BinaryIO, member: zipfile.ZipInfo, contents: _Contents
) -> None:
    def start(size: int) -> bytes:
        with archive.open(member) as stream:
            return stream.read(size)

    def text() -> str:
        return start(_LARGEST_RECORD).decode(errors="replace")

    name = member.filename
    if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
        headers = HeaderParser().parsestr(text())
        contents.name, contents.version = headers["Name"], headers["Version"]
    elif re.fullmatch(r"[^/]+\.dist-info/WHEEL", name):
        contents.tags = tuple(tag.strip() for tag in HeaderParser().parsestr(text()).get_all("Tag", []))
    elif name.endswith(BuildRecord.FILES):
        contents.record.read(text())
    elif not name.endswith((*_TEXT_SUFFIXES, *_OBJECT_SUFFIXES, "/")) and start(len(MAGIC)) == MAGIC:
        blob = MemberBlob(file, member)
        contents.binaries.append(read_binary(blob, name))
        blob.verify()


def _summary(path: Path, contents: _Contents) -> Inspection:
    binaries = sorted(contents.binaries, key=lambda binary: (-binary.size, binary.path))
    own = {name for binary in binaries for name in names_of(binary)}
    linked = {name for binary in binaries for name in binary.needed} - own
    has_kernels = any(b.sass or b.ptx or b.embedded_sass or b.embedded_ptx for b in binaries)
    record = contents.record if binaries else BuildRecord()
    cuda_build = has_kernels or bool(record.cuda) or any(map(_is_nvidia_library, linked))
    loaded = {*record.loaded(), *([DRIVER_LIBRARY] if cuda_build else [])} - linked - own
    needs = sorted(linked | loaded)
    return Inspection(
        path=path.absolute(),
        name=contents.name,
        version=contents.version,
        tags=_tags_in(path.name) or contents.tags,
        needs=tuple(needs),
        linked=tuple(sorted(linked)),
        loaded=tuple(sorted(loaded)),
        cuda_build=cuda_build,
        cuda=record.cuda or _implied_release("cuda", needs),
        cudnn=_implied_release("cudnn", needs),
        nccl=_implied_release("nccl", needs),
        sass=in_order(capability for binary in binaries for capability in binary.sass),
        ptx=in_order(capability for binary in binaries for capability in binary.ptx),
        embedded_sass=in_order(capability for binary in binaries for capability in binary.embedded_sass),
        embedded_ptx=in_order(capability for binary in binaries for capability in binary.embedded_ptx),
        glibc=newest(binary.glibc for binary in binaries),
        glibcxx=newest(binary.glibcxx for binary in binaries),
        cxx_abi=next((binary.cxx_abi for binary in binaries if binary.cxx_abi), None),
        rpaths=tuple(dict.fromkeys(folder for binary in binaries for folder in binary.rpaths)),
        libraries=tuple(binaries),
    )


def _tags_in(filename: str) -> tuple[str, ...]:
    """Return the tags in a wheel's file name.

    Installers use these, though old wheels' metadata may differ.
    """
    try:
        return tuple(sorted(map(str, parse_wheel_filename(filename)[3])))
    except InvalidWheelFilename:
        return ()


def _is_nvidia_library(soname: str) -> bool:
    return sonames.is_driver_library(soname) or sonames.library_of(soname) is not None


def _implied_release(role: str, needs: Sequence[str]) -> str | None:
    """Return the most specific of the role's releases that these sonames belong to."""
    of_role = [name for name in needs if (library := sonames.library_of(name)) and library.role == role]
    releases = sorted({release for name in of_role if (release := sonames.release_of(name))})
    return min(releases, key=lambda release: (not release[0].isdigit(), "." not in release), default=None)
