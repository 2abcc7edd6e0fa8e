"""Where a role comes from besides the catalog's files, and what each kind of file takes."""

from functools import cache

import attrs

from tfrecipe.catalog import read_data
from tfrecipe.catalog.model import File
from tfrecipe.catalog.version_ranges import within
from tfrecipe.schema.converter import converter
from tfrecipe.schema.types import PARSERS, ImageName, PypiSpec


@attrs.frozen(kw_only=True)
class CondaProvider:
    role: str
    versions: tuple[str, ...] = ()
    for_cuda: str | None = None
    # In place of the role's usual packages.
    packages: tuple[str, ...] = ()
    runtime_for: str | None = None


@attrs.frozen(kw_only=True)
class Image:
    image: ImageName
    version: str
    gcc: str
    glibc: str
    size: int
    evidence: str


@attrs.frozen(kw_only=True)
class Variant:
    """`run` builds the file, with the roles in `needs`, those in `uses` if present, and conda `tools`."""

    role: str
    name: str = ""
    versions: str = ">=0"
    # Offered only to a recipe that names its version in full.
    on_request: bool = False
    jdk: str | None = None
    needs: tuple[str, ...] = ()
    uses: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    run: str | None = None


@attrs.frozen(kw_only=True)
class Providers:
    format: int
    buildable: str
    conda: tuple[CondaProvider, ...]
    conda_spans: dict[str, str]
    image: tuple[Image, ...]
    variant: tuple[Variant, ...]

    def can_build(self, release: str) -> bool:
        return within(release, self.buildable)

    def variant_of(self, file: File) -> Variant:
        rows = (row for row in self.variant if (row.role, row.name) == (file.role, file.variant))
        return next((row for row in rows if within(file.version, row.versions)), Variant(role=file.role))


@cache
def supplies() -> Providers:
    return converter.structure(read_data("supplies"), Providers)


@cache
def requirements(purpose: str, tensorflow: str) -> tuple[PypiSpec, ...] | None:
    """The Python packages for `building` a release, or for `running` what was built."""
    for row in read_data("requirements")[purpose]:
        if within(tensorflow, row["tensorflow"]):
            return tuple(PypiSpec(PARSERS[PypiSpec](spec)) for spec in row["requires"])
    return None
