"""Describes a lock as a `Stack`, which the rules can check."""

import re
from collections.abc import Iterable, Mapping

import attrs
from packaging.utils import canonicalize_name

from tfrecipe.catalog.gpus import Card
from tfrecipe.catalog.loader import Catalog, load_catalog
from tfrecipe.catalog.stack import (
    COMPILES,
    CONDA,
    CPU_ONLY,
    GPU_PROJECT,
    NO_CUDA,
    NO_GCC,
    NVIDIA_FORK,
    OFFICIAL,
    SOLVED,
    SOURCE,
    WHEEL,
    Stack,
    cpu_traits,
    fork_release,
    subjects_of,
)
from tfrecipe.catalog.version_ranges import is_span, within
from tfrecipe.lockfile.model import MAIN_GROUP, Lock, Node, Target
from tfrecipe.lockfile.node_names import is_build_tools, is_generated
from tfrecipe.lockfile.pins import CondaFile, CondaPin, FilePin, GitPin, HostPin, PypiPin
from tfrecipe.versions import numbers

TENSORFLOW_PROJECTS = ("tensorflow", "tensorflow-gpu", "tensorflow-cpu")
_NVIDIA_WHEEL = re.compile(r"nvidia-(cuda-runtime|cudnn|nccl)(?:-cu(\d+))?")
NVIDIA_CONDA = {"cudatoolkit": "cuda", "cuda-cudart": "cuda", "cudnn": "cudnn", "nccl": "nccl"}
# The other releases of the project called tensorflow have no GPU code.
_WITH_GPU_CODE = "1.15.0 or >=2.1"


def stack_of(lock: Lock, catalog: Catalog | None = None) -> Stack:
    """Return the versions, traits and cards of a lock as a `Stack`."""
    nodes = {str(name): node for name, node in lock.components.items()}
    stack = stack_of_nodes(nodes, lock.target, catalog or load_catalog(), lock.environment.components)
    if missing_libraries(lock, stack):
        stack = attrs.evolve(stack, traits=stack.traits | {NO_CUDA})
    if {node.role for node in nodes.values()}.isdisjoint({"gcc", "system"}):
        stack = attrs.evolve(stack, traits=stack.traits | {NO_GCC})
    return stack.with_versions({"python": lock.python.version}) if lock.python else stack


def missing_libraries(lock: Lock, stack: Stack) -> set[str]:
    """Return which of the roles `cuda` and `cudnn` nothing in a lock supplies. `stack` is the lock's.

    Return none if TensorFlow is there for another component's build, since it may never use a card.
    """
    nodes = lock.components
    if any(
        nodes[need].role == "tensorflow" for node in nodes.values() for need in node.needs if need in nodes
    ):
        return set()
    return {"cuda", "cudnn"} - stack.versions.keys() - {node.role for node in nodes.values()}


def stack_of_nodes(
    nodes: Mapping[str, Node], target: Target, catalog: Catalog, environment: Iterable[str] | None = None
) -> Stack:
    """Return the `Stack` of some nodes, which need not be a finished lock.

    Packages count only where they run: in `environment`, or until that is known, in the main group.
    """
    running = [name for name, node in nodes.items() if node.group == MAIN_GROUP and not is_build_tools(name)]
    packaged = [nodes[name] for name in sorted(running if environment is None else environment)]
    versions, traits = {"glibc": target.glibc}, cpu_traits(target.cpu)
    for node in packaged:
        versions |= {
            name: version for name, version in node.distributions() if version and not is_generated(name)
        }
        versions |= conda_subjects(node)
    versions.pop("tensorflow", None)
    for build in filter(None, map(conda_tensorflow, packaged)):
        versions["tensorflow"] = build.version
        # conda-forge's GPU builds say so in their build string, as in cuda112py39h9333c2f_0.
        traits |= {CONDA} if build.parts[2].startswith(("cuda", "gpu")) else {CONDA, CPU_ONLY}
    for node in nodes.values():
        if node.role and node.role != "system":
            versions |= role_subjects(node)
        if node.role == "tensorflow":
            traits |= _tensorflow_traits(node) | fork_traits(node.version, node.provides)
            if isinstance(node.source, GitPin):
                for commit in filter(None, map(catalog.commit, [node.source.rev, node.source.commit or ""])):
                    traits.update(commit.traits)
                    versions.setdefault("tensorflow", commit.version)
    # NVIDIA's wheels are found before any other copy of their libraries.
    for node in packaged:
        for file in node.source.files if isinstance(node.source, PypiPin) else ():
            subjects, more = package_terms(file.project, file.version)
            versions |= subjects
            traits |= more
    builds = [node for node in nodes.values() if node.build]
    compiles = any(need in nodes and nodes[need].role == "cuda" for node in builds for need in node.needs)
    # A stack that compiles CUDA code names its cards for that build, and may want only TensorFlow's headers.
    if WHEEL in traits or compiles:
        traits.discard(CPU_ONLY)
    if compiles or OFFICIAL not in traits:
        traits.add(COMPILES)
    return Stack(
        versions={name: version for name, version in versions.items() if is_span(version)},
        traits=frozenset(traits),
        cards=target_cards(target.gpus, target.compute_capabilities, catalog),
        compiled=target.compute_capabilities if compiles else (),
    )


def package_terms(project: str, version: str) -> tuple[dict[str, str], set[str]]:
    """Return the versions and the traits that one PyPI release adds to a stack."""
    if nvidia := _NVIDIA_WHEEL.fullmatch(project):
        if nvidia[1] == "cuda-runtime":
            return {"cuda": version}, set()
        return subjects_of(nvidia[1], version, nvidia[2]), set()
    if project in TENSORFLOW_PROJECTS:
        return {"tensorflow": version}, {SOLVED, *wheel_traits(project, version)}
    return {project: version}, set()


def wheel_traits(project: str, version: str | None) -> set[str]:
    """Return the traits of an official TensorFlow wheel, which include `WHEEL` if it has GPU code."""
    if project == GPU_PROJECT:
        return {OFFICIAL, WHEEL, GPU_PROJECT}
    release = ".".join(map(str, numbers(version or "")))
    unified = project == "tensorflow" and (not release or within(release, _WITH_GPU_CODE))
    return {OFFICIAL, WHEEL if unified else CPU_ONLY}


def conda_tensorflow(node: Node) -> CondaFile | None:
    """Return the package with TensorFlow's code among a node's conda files, if there is one."""
    files = {file.name: file for file in node.source.files} if isinstance(node.source, CondaPin) else {}
    return files.get("tensorflow-base") or files.get("tensorflow")


def fork_traits(version: str | None, provides: Iterable[str] = ()) -> set[str]:
    """Return `NVIDIA_FORK` for a TensorFlow with NVIDIA's version or project, and otherwise no traits."""
    projects = {canonicalize_name(provision.partition("==")[0]) for provision in provides}
    return {NVIDIA_FORK} if fork_release(version) or "nvidia-tensorflow" in projects else set()


def target_cards(gpus: Iterable[str], capabilities: Iterable[str], catalog: Catalog) -> tuple[Card, ...]:
    """Return a target's cards: the named cards, and an unnamed card for each further capability."""
    cards = []
    for name in gpus:
        try:
            cards.append(catalog.card(name))
        except ValueError:
            continue  # from another lab's catalog; its capability is in the lock all the same
    named = {card.capability for card in cards}
    cards += [Card(capability) for capability in capabilities if capability not in named]
    return tuple(sorted(set(cards), key=lambda card: (numbers(card.capability), card.name or "")))


def role_subjects(node: Node) -> dict[str, str]:
    """Return the versions, by rule subject, that a node with a role adds to a stack."""
    if not node.role:
        return {}
    wanted = node.source.wanted if isinstance(node.source, HostPin) else None
    subjects = subjects_of(node.role, node.version or wanted, node.for_cuda)
    files = node.source.versions() if isinstance(node.source, CondaPin) else {}
    if node.role in ("cudnn", "nccl") and (cuda := files.get("cuda-version") or files.get("cudatoolkit")):
        # From CUDA 11 on, one build serves a whole major version.
        subjects.setdefault(
            f"{node.role}_for_cuda", ".".join(cuda.split(".")[: 1 if numbers(cuda)[0] > 10 else 2])
        )
    if node.role == "gcc" and "sysroot_linux-64" in files:
        subjects["build_glibc"] = files["sysroot_linux-64"]
    return subjects


def conda_subjects(node: Node) -> dict[str, str]:
    """Return the versions of the NVIDIA libraries and Python packages among a node's conda files."""
    files = node.source.files if isinstance(node.source, CondaPin) else ()
    return {
        NVIDIA_CONDA.get(file.name, file.name): file.version
        for file in files
        if file.name in NVIDIA_CONDA or (file.python and file.name != "tensorflow")
    }


def _tensorflow_traits(node: Node) -> set[str]:
    if node.prebuilt:
        return {OFFICIAL, WHEEL}
    if not node.source and not node.build:
        return set()
    is_wheel = isinstance(node.source, FilePin) and node.source.filename.endswith(".whl")
    return set() if is_wheel or isinstance(node.source, PypiPin | CondaPin | HostPin) else {SOURCE}
