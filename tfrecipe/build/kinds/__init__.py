"""Map each build kind to its builder, which runs the build's settings through a `Shell`."""

from collections.abc import Callable
from typing import Any

import attrs

from tfrecipe.build.kinds import bazel, script, tensorflow, wheel
from tfrecipe.build.shell import Shell


@attrs.frozen(kw_only=True)
class Builder:
    """Holds the function that runs a build kind, and the memory that each parallel job needs by default."""

    run: Callable[[Any, Shell], None]
    job_memory_mb: int
    # The build keeps state between builds, and is expected to run for long.
    incremental: bool = False


BUILDERS = {
    "script": Builder(run=script.run, job_memory_mb=512),
    "wheel": Builder(run=wheel.run, job_memory_mb=1024),
    "bazel": Builder(run=bazel.run, job_memory_mb=2048, incremental=True),
    "tensorflow": Builder(run=tensorflow.run, job_memory_mb=3072, incremental=True),
}
