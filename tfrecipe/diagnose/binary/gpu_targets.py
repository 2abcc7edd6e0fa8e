"""Check that a build's wheels have the GPU code that the recipe asked for."""

from collections.abc import Iterator, Sequence

from tfrecipe.catalog.model import REFUSE, WARN
from tfrecipe.catalog.rules import Finding
from tfrecipe.diagnose.binary.elf import in_order
from tfrecipe.diagnose.binary.wheel import Inspection
from tfrecipe.lockfile.builds import TensorflowBuild
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.lockfile.pins import SdistPin


def built_findings(wheels: Sequence[Inspection], node: Node, lock: Lock) -> list[Finding]:
    """Report built wheels that lack GPU code. Only a build with `cuda` in its own `needs` is checked."""
    if not any(lock.components[need].role == "cuda" for need in node.needs):
        return []
    found = _findings([wheel for wheel in wheels if wheel.libraries], node, lock.target.compute_capabilities)
    return [finding for finding in found if finding.rule not in lock.waive]


def _findings(wheels: Sequence[Inspection], node: Node, asked: Sequence[str]) -> Iterator[Finding]:
    is_tensorflow = isinstance(node.build, TensorflowBuild) and not node.build.targets
    is_slice = isinstance(node.build, TensorflowBuild) and not is_tensorflow
    # A requirement's sdist is handed CUDA whether or not it has a use for it.
    is_requirement = isinstance(node.source, SdistPin)
    if wheels and not any(wheel.cuda_build for wheel in wheels):
        if is_tensorflow or (asked and not is_slice and not is_requirement):
            yield Finding(
                rule="built-for-cpu",
                level=REFUSE,
                components=("cuda",),
                message=f"{wheels[0].path.name} is a CPU build: it has no GPU code and uses no CUDA library",
                fix="Look in the log for why the build left CUDA out, or take `cuda` out of its `needs`.",
            )
        return
    for wheel in wheels:
        has_kernels = bool(wheel.sass or wheel.ptx)
        held = {capability.rstrip("af") for capability in wheel.sass}
        if (has_kernels or is_tensorflow) and (lacking := in_order(set(asked) - held)):
            yield Finding(
                rule="built-without-capability",
                level=WARN if is_requirement else REFUSE,
                components=("compute_capabilities",),
                message=(
                    f"{wheel.path.name} lacks machine code for {', '.join(lacking)}; "
                    f"it has {', '.join(wheel.sass) or 'none'}"
                ),
                fix=(
                    "Have the build pass $NVCC_GENCODE, "
                    "$CUDAARCHS or $TF_CUDA_COMPUTE_CAPABILITIES on to its compiler."
                ),
            )
