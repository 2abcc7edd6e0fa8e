"""Tell from a soname who supplies the library, and which CUDA release it belongs to."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache

import attrs

from tfrecipe.catalog import read_data
from tfrecipe.schema.converter import converter
from tfrecipe.versions import matches, numbers


@attrs.frozen(kw_only=True)
class Library:
    """Describes one NVIDIA library. `sonames` maps each soname version to the releases that ship it."""

    role: str
    packages: tuple[str, ...]
    macro: str | None = None
    sonames: dict[str, str] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Libraries:
    """Holds the catalog's table of libraries, `diagnoses-libraries`."""

    format: int
    named_after_release: str
    toolkit_packages: tuple[str, ...]
    driver: tuple[str, ...]
    system: tuple[str, ...]
    optional_files: tuple[str, ...]
    libraries: dict[str, Library]


@cache
def known() -> Libraries:
    """Load the catalog's table of libraries, once."""
    return converter.structure(read_data("diagnoses-libraries"), Libraries)


def split(soname: str) -> tuple[str, str]:
    """Split a soname such as libcudart.so.11.0 into "libcudart" and "11.0"."""
    stem, _, version = soname.partition(".so")
    return stem, version.removeprefix(".")


def library_of(soname: str) -> Library | None:
    """Return the NVIDIA library that a soname belongs to, or None for any other soname."""
    # cuDNN 8 and later come in parts, such as libcudnn_ops.so.9.
    return known().libraries.get(split(soname)[0].partition("_")[0])


def is_driver_library(soname: str) -> bool:
    """Return whether NVIDIA's driver supplies this library."""
    return _is_among(soname, known().driver)


def is_system_library(soname: str) -> bool:
    """Return whether the base system is expected to supply this library."""
    return _is_among(soname, known().system)


def is_optional_file(path: str) -> bool:
    """Return whether the catalog exempts a file from the check for missing libraries."""
    return _is_among(path, known().optional_files)


def release_of(soname: str) -> str | None:
    """Return the versions of its role that ship this soname, as a recipe would ask for them."""
    library, version = library_of(soname), split(soname)[1]
    if not library or not numbers(version):
        return None
    if library.role != "cuda":
        return str(numbers(version)[0])
    if "." in version and numbers(version)[:2] <= numbers(known().named_after_release):
        return ".".join(version.split(".")[:2])
    return library.sonames.get(version)


def shipped_by(role: str, version: str) -> Iterator[str]:
    """Yield the known sonames of one release of a role."""
    release = numbers(version)
    for stem, library in known().libraries.items():
        if library.role != role or not release:
            continue
        if role != "cuda":
            yield f"{stem}.so.{release[0]}"
        elif len(release) > 1 and release[:2] <= numbers(known().named_after_release):
            yield f"{stem}.so.{release[0]}.{release[1]}"
        else:
            yield from (
                f"{stem}.so.{end}" for end, wanted in library.sonames.items() if matches(version, wanted)
            )


def _is_among(soname: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(soname, pattern) for pattern in patterns)
