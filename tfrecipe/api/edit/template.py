"""Generate the text of a new recipe."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import tomlkit
from tomlkit.items import Array

from tfrecipe import versions
from tfrecipe.api.edit.versions import TENSORFLOW_GIT, file_keys, requirement_for
from tfrecipe.catalog.model import File
from tfrecipe.catalog.providers import Image, load_providers
from tfrecipe.catalog.roles import roles
from tfrecipe.catalog.routes import Route
from tfrecipe.catalog.version_ranges import within
from tfrecipe.recipe.editor import inline
from tfrecipe.recipe.stack_spec import TARGET_NAMES, Spec, StackSpec
from tfrecipe.resolve.roles.resolver import Resolution
from tfrecipe.resolve.roles.solver import Candidate
from tfrecipe.schema.types import Name

_ORDER = ("tensorflow", "python", "driver", "cuda", "cudnn", "nccl", "gcc", "system", "bazel", "jdk")
_NOTES = {
    "driver": "The host's driver. It is checked against the rest, and never installed.",
    "system": "What builds see as /. It holds the compiler.",
}
_MOST_ON_A_LINE = 8
CPU_PROJECT = "tensorflow-cpu"
_TARGET = "# The machines that the result must run on.\n[target]\n"
_HEAD = """\
# Pin it with `tfrecipe lock`, then build it with `tfrecipe realize`.
# `tfrecipe set cuda=X.Y` changes a version with its URL and hash, and `tfrecipe add NAME` adds a package.
"""
_TESTS = """\
# Run in the finished environment. One with gpu = true is "not run" where there is no GPU.
[[tests]]
name = "import"
run = "python -c 'import tensorflow as tf; print(tf.__version__)'"
gpu = {needs_driver}
"""
_GPU_TEST = """\
[[tests]]
name = "on-gpu"
gpu = true
run = '''
{script}'''
"""
_WAIVE = """\
# To go on in spite of a compatibility rule, name it and say why.
# [waive]
# untested-gcc = "it has worked here for years"
"""


def first_draft(stack_spec: StackSpec) -> str:
    """Return a minimal recipe that holds only what the user asked for, as input to the resolver."""
    named = {"tensorflow": Spec(name="tensorflow", version=None), **stack_spec.named}
    components = {name: _requested_keys(spec, stack_spec) for name, spec in named.items() if name in roles()}
    if packages := _packages(stack_spec):
        components["libs"] = {"pypi": packages}
    return tomlkit.dumps({"target": _target(stack_spec), "components": components})


def gpu_test_script() -> str:
    """Return the script that compares a GPU's results with NumPy's, for any TensorFlow and Python."""
    return Path(__file__).with_name("gpu-test.sh").read_text(encoding="utf-8")


def spelt_out_recipe(stack_spec: StackSpec, route: Route) -> str:
    """Return the recipe of a route that brings its own components."""
    components = dict(route.components)
    if driver := stack_spec.named.get("driver"):
        components["driver"] = {"version": driver.version}
    if packages := _packages(stack_spec):
        components["libs"] = {"pypi": packages}
    blocks = [
        _HEAD + _lines({"description": route.summary, "caution": route.warning}),
        f"{_TARGET}{_lines(_target(stack_spec))}",
        *(f"[components.{name}]\n{_lines(keys)}" for name, keys in components.items()),
    ]
    return "\n".join([*blocks, *_ending(route, needs_driver=False, has_gpu_code=True)])


def full_recipe(stack_spec: StackSpec, resolution: Resolution, route: Route | None = None) -> str:
    """Return the full, commented recipe, with the resolver's choice for every role."""
    chosen, filled = resolution.chosen, resolution.expanded.recipe
    origin = "built from source" if resolution.request.builds_tensorflow else "from its official wheel"
    target = _target(stack_spec) | {"glibc": filled.target.glibc}
    has_gpu_code = stack_spec.project != CPU_PROJECT
    description = f"TensorFlow for {'GPUs' if has_gpu_code else 'the CPU'}, {origin}"
    blocks = [
        _HEAD + _lines({"description": description, "caution": route and route.warning}),
        _TARGET
        + (
            ""
            if stack_spec.cards or stack_spec.capabilities or not has_gpu_code
            else '# gpus = ["GeForce GTX 1080"]\n'
        )
        + _lines(target),
    ]
    for role in _ORDER:
        if role in filled.components:
            notes = "".join(f"# {note}\n" for note in _notes(role, chosen.get(role), resolution))
            blocks.append(f"{notes}[components.{role}]\n{_lines(_keys(role, stack_spec, resolution))}")
    if packages := _packages(stack_spec):
        blocks.append(f"[components.libs]\n{_lines({'pypi': packages})}")
    # Until 1.14, TensorFlow links the driver's library, and cannot be imported without it.
    needs_driver = has_gpu_code and versions.numbers(chosen["tensorflow"].version or "") < (1, 14)
    return "\n".join([*blocks, *_ending(route, needs_driver, has_gpu_code)])


def _ending(route: Route | None, needs_driver: bool, has_gpu_code: bool) -> Iterator[str]:
    if route and route.variables:
        yield f"[environment.variables]\n{_lines(route.variables)}"
    yield _TESTS.format(needs_driver=str(needs_driver).lower())
    if has_gpu_code:
        yield _GPU_TEST.format(script=gpu_test_script())
    yield _WAIVE


def _requested_keys(spec: Spec, stack_spec: StackSpec) -> dict[str, object]:
    keys: dict[str, object] = {"version": spec.version, "for_cuda": spec.for_cuda}
    if spec.rev:
        keys |= {
            "git": TENSORFLOW_GIT,
            "rev": spec.rev,
            "build": {"kind": "tensorflow"},
            "needs": ["cuda", "cudnn", "gcc"],
        }
    elif spec.name == "tensorflow" and stack_spec.project == CPU_PROJECT:
        # Before 2.1 the CPU build is the project called tensorflow.
        project = "tensorflow" if within(spec.version or "", "<2.1") else CPU_PROJECT
        keys = {"pypi": [requirement_for(project, spec.version or "")]}
    elif spec.name == "tensorflow" and stack_spec.prebuilt:
        keys["prebuilt"] = True
    return {key: value for key, value in keys.items() if value}


def _target(stack_spec: StackSpec) -> dict[str, object]:
    keys = {
        "gpus": [card.name for card in stack_spec.cards],
        "compute_capabilities": list(stack_spec.capabilities),
    }
    named = {name: stack_spec.named[name].version for name in TARGET_NAMES if name in stack_spec.named}
    return {key: value for key, value in {**keys, **named}.items() if value}


def _packages(stack_spec: StackSpec) -> list[str]:
    others = [spec for name, spec in stack_spec.named.items() if name not in (*roles(), *TARGET_NAMES)]
    return [requirement_for(spec.name, spec.version or "") for spec in others]


def _keys(role: str, stack_spec: StackSpec, resolution: Resolution) -> Mapping[str, object]:
    component, candidate = resolution.expanded.recipe.components[Name(role)], resolution.chosen.get(role)
    spec = stack_spec.named.get(role, Spec(name=role, version=None))
    if role == "system":
        return {"image": component.image}
    if not candidate:
        return {"version": component.version}
    if isinstance(candidate.provider, File):
        return file_keys(component) | ({"build": {"kind": "tensorflow"}} if role == "tensorflow" else {})
    if isinstance(candidate.provider, Image):
        return {"version": component.version, "host": True}
    asked = _requested_keys(spec, stack_spec) | ({"group": role} if role == "gcc" else {})
    if "pypi" in asked or (spec.version and versions.named_version(spec.version)):
        return asked
    # Write only major.minor. The lock holds the exact release, which `lock --upgrade` may then move.
    minor = ".".join(map(str, versions.numbers(candidate.version or "")[:2]))
    return {**asked, "version": minor} if minor else asked


def _notes(role: str, candidate: Candidate | None, resolution: Resolution) -> Iterator[str]:
    component = resolution.expanded.recipe.components[Name(role)]
    if role in _NOTES:
        yield _NOTES[role]
    elif role == "tensorflow" and component.pypi:
        extra = ", with NVIDIA's wheels for CUDA and cuDNN" if "[" in component.pypi[0] else ""
        yield f"From PyPI{extra}."
    elif role == "tensorflow":
        yield 'Options go into `build`, as features = { xla = true }. Add patches = ["patches/NAME.patch"].'
    elif candidate and isinstance(candidate.provider, Image):
        yield "The image's own."
    elif candidate and isinstance(candidate.provider, File):
        is_source = load_providers().variant_of(candidate.provider).run
        yield "Its source, which is built first." if is_source else "The URL and hash are the catalog's."
    else:
        yield "From conda-forge" + (", solved apart from what runs." if role == "gcc" else ".")


def _lines(keys: Mapping[str, object]) -> str:
    return "".join(f"{key} = {_as_toml(value)}\n" for key, value in keys.items() if value is not None)


def _as_toml(value: object) -> str:
    item = inline(value)
    if isinstance(item, Array) and len(item) > _MOST_ON_A_LINE:
        item.multiline(True)
    return item.as_string()
