"""Describe the eras of TensorFlow's build, and find the era that a checkout belongs to."""

import re
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

import attrs

from tfrecipe.catalog import read_data
from tfrecipe.errors import InputError
from tfrecipe.schema.converter import converter
from tfrecipe.text import format_list
from tfrecipe.versions import matches

FIRST_UNSUPPORTED = (2, 18)


@attrs.frozen(kw_only=True)
class Era:
    """Describes how one era of TensorFlow is configured. The head of `eras.toml` explains the fields."""

    name: str
    script: str
    marker: str
    supported: bool = True
    features: tuple[str, ...] = ()
    on: tuple[str, ...] = ()
    built_in: tuple[str, ...] = ()
    written: str = ".tf_configure.bazelrc"
    always_written: bool = True
    recorded: tuple[str, ...] = (
        "CUDA_TOOLKIT_PATH",
        "CUDNN_INSTALL_PATH",
        "TF_CUDA_COMPUTE_CAPABILITIES",
        "GCC_HOST_COMPILER_PATH",
    )
    has_opt_config: bool = True
    answers: dict[str, str] = attrs.Factory(dict)
    unanswered: tuple[str, ...] = ()
    no_nccl: str = ""


@attrs.frozen(kw_only=True)
class Series:
    """Groups the releases that can switch the same features."""

    versions: tuple[str, ...]
    features: tuple[str, ...]
    built_in: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Feature:
    """Says how a feature is switched: by configure's `variables`, or by the Bazel configs `on` and `off`."""

    variables: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    on: str | None = None
    off: str | None = None
    library: str | None = None


@attrs.frozen(kw_only=True)
class Eras:
    """Holds the contents of `eras.toml`. `answers` are the answers to configure that the eras share."""

    era: tuple[Era, ...]
    series: tuple[Series, ...]
    features: dict[str, Feature]
    answers: dict[str, str]


@cache
def eras() -> Eras:
    """Load `eras.toml`, once per process."""
    return converter.structure(read_data("eras"), Eras)


@attrs.frozen(kw_only=True)
class Checkout:
    """Records a source tree's era, and which features configure asks about and which are Bazel configs."""

    era_name: str
    asked: tuple[str, ...]
    configs: tuple[str, ...]

    @property
    def era(self) -> Era:
        """Return the catalog's description of the checkout's era."""
        return next(era for era in eras().era if era.name == self.era_name)


def read_checkout(root: Path) -> Checkout | None:
    """Detect a source tree's era and switchable features, or return None if it is not TensorFlow's."""
    for era in eras().era:
        if era.marker in (script := _text(root / era.script)):
            rc_files = "\n".join([script, _text(root / ".bazelrc"), _text(root / "tools/bazel.rc")])
            configs = set(re.findall(r"\bbuild:(\w+)", rc_files))
            reads = _names_read(script)
            features = {name: eras().features[name] for name in era.features}
            asked = [name for name, feature in features.items() if reads & set(feature.variables)]
            others = [name for name, f in features.items() if name not in asked and configs & {f.on, f.off}]
            return Checkout(era_name=era.name, asked=tuple(asked), configs=tuple(others))
    return None


def _names_read(script: str) -> set[str]:
    """Return the names that a Python or shell script uses, other than in prose or to assign to them.

    1.13 mentions TF_NEED_HDFS in its docstrings alone, and some scripts set a variable only for Windows.
    """
    prose = r'""".*?"""|(?<!\S)#[^\n]*'
    assignment = r"""\[['"]\w+['"]\] *=(?!=)|\b\w+=(?!=)"""
    return set(re.findall(r"\w+", re.sub(f"{prose}|{assignment}", " ", script, flags=re.DOTALL)))


def _text(file: Path) -> str:
    return file.read_text(errors="replace") if file.is_file() else ""


def require_buildable(name: str, checkout: Checkout | None, features: Mapping[str, bool]) -> Checkout:
    """Return the checkout, or raise `InputError` if tfrecipe cannot build it with these features."""
    if checkout is None:
        message = f"the source of {name} has no configure script of TensorFlow's at its top"
        raise InputError("not-tensorflow", message, "Check the source, or use another build kind.")
    if not checkout.era.supported:
        raise hermetic_error(name)
    switchable = (*checkout.asked, *checkout.configs)
    subject = f"{name}: this TensorFlow, of the {checkout.era_name} era,"
    _require_features(subject, features, switchable, checkout.era.built_in)
    return checkout


def series_of(version: str) -> Series | None:
    """Return the series that a version of TensorFlow belongs to, if it is on record."""
    return next((row for row in eras().series if any(matches(version, v) for v in row.versions)), None)


def require_release_features(name: str, version: str, features: Mapping[str, bool]) -> None:
    """Check a recipe's features against the release's version, for a source that cannot be read yet."""
    if series := series_of(version):
        _require_features(f"{name}: TensorFlow {version}", features, series.features, series.built_in)


def _require_features(
    subject: str, stated: Mapping[str, bool], switchable: Collection[str], built_in: Collection[str]
) -> None:
    """Refuse each feature that cannot be switched, unless it is stated with the value that it has anyway."""
    faults = [
        f"cannot switch {name} off" if name in built_in else f"has no feature {name} to switch on"
        for name, on in sorted(stated.items())
        if name not in switchable and on != (name in built_in)
    ]
    if faults:
        hint = (
            f"Remove it from `build.features`. These can be switched: {format_list(sorted(switchable), 20)}."
        )
        raise InputError("no-feature", f"{subject} {', and '.join(faults)}", hint)


def hermetic_error(name: str) -> InputError:
    """Return the error for a TensorFlow whose build downloads its own CUDA, which is not supported."""
    message = (
        f"{name}: from 2.18 on, TensorFlow's build downloads a CUDA of its own, which tfrecipe cannot pin"
    )
    return InputError("unsupported-tensorflow", message, "Use the official wheel, with prebuilt = true.")
