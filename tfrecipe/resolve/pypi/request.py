"""What the PyPI solver is asked."""

from collections.abc import Mapping
from datetime import date

import attrs

from tfrecipe.resolve.constraints import RuleChecker
from tfrecipe.schema.types import PypiSpec


@attrs.frozen
class Request:
    specs: tuple[PypiSpec, ...]
    as_of: date | None


@attrs.frozen
class ProvidedPackage:
    component: str
    version: str | None


@attrs.frozen(kw_only=True)
class PypiRequest:
    """Requests to be solved together. `supplied` projects come from other components."""

    label: str
    requests: Mapping[str, Request]
    supplied: Mapping[str, ProvidedPackage]
    sdist_requires: Mapping[str, tuple[PypiSpec, ...]]
    # For the packages that run beside TensorFlow.
    referee: RuleChecker | None = None
