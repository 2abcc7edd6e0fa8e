"""Defines what a catalog file may hold. A user's own files have the same keys as the shipped files."""

from functools import cached_property

import attrs

from tfrecipe.catalog.stack import COMPONENT_OF
from tfrecipe.digest import Sha256
from tfrecipe.schema.types import Capability, Name, Url, WantedVersion

FORMAT = 1
WARN, REFUSE = "warn", "refuse"


@attrs.frozen(kw_only=True)
class Rule:
    """States one compatibility rule, as a list of cases.

    The first case whose conditions all hold decides: its `needs` is the range that the subject `limits` must
    be in. A case without `needs` exempts the stack. In a rule without `limits`, a case that holds is itself
    the violation.
    """

    name: Name
    level: str
    # Traits that the stack must have, and that it must not.
    only: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    limits: str | None = None
    verb: str = "needs"
    cases: tuple[dict[str, str], ...] = ()
    # "wheel.cuda" takes a further case from each row of that table.
    cases_from: str | None = None
    blames: tuple[str, ...] = ()
    # Warn also when a loosely named version is only partly inside the span.
    partly: bool = False
    reason: str
    fix: str
    source: str
    inferred: str | None = None

    @property
    def limited_component(self) -> str | None:
        """The component whose version this rule limits, if any."""
        return self.limits and COMPONENT_OF.get(self.limits, self.limits)

    @cached_property
    def subjects(self) -> set[str]:
        """Every subject that this rule tests, limits or blames."""
        named = {subject for case in self.cases for subject in case if subject != "needs"}
        return {*named, *self.blames, *filter(None, [self.limits])}


@attrs.frozen(kw_only=True)
class Tested:
    """Records the configuration that TensorFlow's makers tested for a range of releases."""

    tensorflow: str
    python: str | None = None
    gcc: str | None = None
    clang: str | None = None
    bazel: str | None = None
    cuda: str | None = None
    cudnn: str | None = None
    unverified: tuple[str, ...] = ()
    source: str


@attrs.frozen(kw_only=True)
class Wheel:
    """Records facts about the official GPU wheels.

    Of the rows that cover a release, the first to have a key wins.
    """

    tensorflow: str
    releases: tuple[str, ...] = ()
    project: str | None = None
    # The extra that brings NVIDIA's wheels, or "" for none.
    extra: str | None = None
    python: str | None = None
    glibc: str | None = None
    cuda: str | None = None
    built_cuda: str | None = None
    cudnn: str | None = None
    numpy: str | None = None
    protobuf: str | None = None
    sass: tuple[Capability, ...] = ()
    ptx: tuple[Capability, ...] = ()


@attrs.frozen(kw_only=True)
class Commit:
    """Records the version of a TensorFlow commit. Rules can single the commit out by its `trait`."""

    revs: tuple[str, ...]
    version: WantedVersion
    trait: str | None = None

    @property
    def traits(self) -> tuple[str, ...]:
        """The traits that this commit adds to a stack: its `trait`, or none."""
        return (self.trait,) if self.trait else ()


@attrs.frozen(kw_only=True)
class Gpu:
    """Lists the names of cards that share a compute capability."""

    capability: Capability
    architecture: str = ""
    names: tuple[str, ...]
    source: str = ""


@attrs.frozen(kw_only=True)
class File:
    """Describes one upstream download.

    `evidence` says where its hash comes from, and `agreeing` how many sources record that hash.
    """

    role: str
    version: WantedVersion
    for_cuda: WantedVersion | None = None
    variant: str = ""
    # The version of the wheel that a source archive builds, where that is not `version`.
    wheel_version: str | None = None
    urls: tuple[Url, ...]
    sha256: Sha256
    size: int | None = None
    manual: str | None = None
    evidence: str
    agreeing: int = 1
    # `transcribed`: the hash was retyped from its source. `disputed`: a different hash is on record too.
    transcribed: bool = False
    disputed: bool = False

    @property
    def provenance(self) -> str:
        """The `evidence`, with a remark if the hash is transcribed or disputed."""
        marks = [mark for mark in ("transcribed", "disputed") if getattr(self, mark)]
        return self.evidence + (f" ({', '.join(marks)})" if marks else "")


@attrs.frozen(kw_only=True)
class CatalogFile:
    """Lists the top-level keys that a catalog file may hold."""

    format: int
    sources: dict[str, str] = attrs.Factory(dict)
    rule: tuple[Rule, ...] = ()
    tested: tuple[Tested, ...] = ()
    wheel: tuple[Wheel, ...] = ()
    commit: tuple[Commit, ...] = ()
    gpu: tuple[Gpu, ...] = ()
    file: tuple[File, ...] = ()
