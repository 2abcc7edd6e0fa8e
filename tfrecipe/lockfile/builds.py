"""The settings of each build kind, the same in a recipe and in its lock."""

from typing import ClassVar, get_args

import attrs

from tfrecipe.schema.converter import register_kinds
from tfrecipe.schema.types import BazelTarget, InnerPath, Name, Scalar, VariableName


@attrs.frozen(kw_only=True)
class _Settings:
    kind: ClassVar[str]
    # Raised when a builder would give other bytes. Locks keep theirs, so builders must honour older ones.
    revision: ClassVar[int] = 1
    # Components with these roles join `needs` unasked: the first must exist, the second may.
    needs_roles: ClassVar[tuple[str, ...]] = ()
    uses_roles: ClassVar[tuple[str, ...]] = ()

    variables: dict[VariableName, Scalar] = attrs.Factory(dict)
    job_memory_mb: int | None = None


@attrs.frozen(kw_only=True)
class ScriptBuild(_Settings):
    kind = "script"

    run: str


@attrs.frozen(kw_only=True)
class BazelBuild(_Settings):
    kind = "bazel"
    needs_roles = ("bazel",)
    uses_roles = ("jdk",)

    targets: tuple[BazelTarget, ...]
    outputs: tuple[InnerPath, ...]
    flags: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class WheelBuild(_Settings):
    kind = "wheel"
    needs_roles = ("python",)

    config_settings: dict[str, Scalar] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class TensorflowBuild(_Settings):
    """With no `targets`, the result is TensorFlow's own wheel."""

    kind = "tensorflow"
    needs_roles = ("bazel", "python")
    uses_roles = ("jdk", "gcc", "cuda", "cudnn", "nccl")

    features: dict[str, bool] = attrs.Factory(dict)
    # For features that need a library: the component that holds it.
    libraries: dict[str, Name] = attrs.Factory(dict)
    cpu_flags: tuple[str, ...] = ()
    cxx11_abi: bool | None = None
    flags: tuple[str, ...] = ()
    targets: tuple[BazelTarget, ...] = ()
    outputs: tuple[InnerPath, ...] = ()


Build = ScriptBuild | BazelBuild | WheelBuild | TensorflowBuild

register_kinds(Build, {cls.kind: cls for cls in get_args(Build)}, default="script")
