"""The text of a new recipe."""

from collections.abc import Iterator, Mapping

import tomlkit

from tfrecipe import versions
from tfrecipe.api.edit.versions import TENSORFLOW_GIT, file_keys, requirement_for
from tfrecipe.catalog.model import File
from tfrecipe.catalog.providers import Image, supplies
from tfrecipe.catalog.roles import roles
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

[[tests]]
name = "sees-a-gpu"
run = "python -c 'import tensorflow as tf; print(tf.test.gpu_device_name().upper())'"
expect = "GPU:0"
gpu = true

# To go on in spite of a compatibility rule, name it and say why.
# [waive]
# untested-gcc = "it has worked here for years"
"""


def first_draft(words: StackSpec) -> str:
    """Only what was asked for."""
    named = {"tensorflow": Spec(name="tensorflow", version=None), **words.named}
    components = {name: _asked(word, words) for name, word in named.items() if name in roles()}
    if packages := _packages(words):
        components["libs"] = {"pypi": packages}
    return tomlkit.dumps({"target": _target(words), "components": components})


def written_out(words: StackSpec, resolution: Resolution) -> str:
    chosen, filled = resolution.chosen, resolution.filled.recipe
    origin = "built from source" if resolution.wishes.builds_tensorflow else "from its official wheel"
    target = _target(words) | {"glibc": filled.target.glibc}
    blocks = [
        _HEAD + _lines({"description": f"TensorFlow for GPUs, {origin}"}),
        "# The machines that the result must run on.\n[target]\n"
        + ("" if words.cards or words.capabilities else '# gpus = ["GeForce GTX 1080"]\n')
        + _lines(target),
    ]
    for role in _ORDER:
        if role in filled.components:
            notes = "".join(f"# {note}\n" for note in _notes(role, chosen.get(role), resolution))
            blocks.append(f"{notes}[components.{role}]\n{_lines(_keys(role, words, resolution))}")
    if packages := _packages(words):
        blocks.append(f"[components.libs]\n{_lines({'pypi': packages})}")
    # Until 1.14, TensorFlow links the driver's library, and cannot be imported without it.
    needs_driver = versions.numbers(chosen["tensorflow"].version or "") < (1, 14)
    return "\n".join([*blocks, _TESTS.format(needs_driver=str(needs_driver).lower())])


def _asked(word: Spec, words: StackSpec) -> dict[str, object]:
    keys: dict[str, object] = {"version": word.version, "for_cuda": word.for_cuda}
    if word.rev:
        keys |= {
            "git": TENSORFLOW_GIT,
            "rev": word.rev,
            "build": {"kind": "tensorflow"},
            "needs": ["cuda", "cudnn", "gcc"],
        }
    elif word.name == "tensorflow" and words.project == "tensorflow-cpu":
        keys = {"pypi": [requirement_for(words.project, word.version or "")]}
    elif word.name == "tensorflow" and words.prebuilt:
        keys["prebuilt"] = True
    return {key: value for key, value in keys.items() if value}


def _target(words: StackSpec) -> dict[str, object]:
    keys = {"gpus": [card.name for card in words.cards], "compute_capabilities": list(words.capabilities)}
    named = {name: words.named[name].version for name in TARGET_NAMES if name in words.named}
    return {key: value for key, value in {**keys, **named}.items() if value}


def _packages(words: StackSpec) -> list[str]:
    others = [word for name, word in words.named.items() if name not in (*roles(), *TARGET_NAMES)]
    return [requirement_for(word.name, word.version or "") for word in others]


def _keys(role: str, words: StackSpec, resolution: Resolution) -> Mapping[str, object]:
    component, option = resolution.filled.recipe.components[Name(role)], resolution.chosen.get(role)
    word = words.named.get(role, Spec(name=role, version=None))
    if role == "system":
        return {"image": component.image}
    if not option:
        return {"version": component.version}
    if isinstance(option.supply, File):
        return file_keys(component) | ({"build": {"kind": "tensorflow"}} if role == "tensorflow" else {})
    if isinstance(option.supply, Image):
        return {"version": component.version, "host": True}
    asked = _asked(word, words) | ({"group": role} if role == "gcc" else {})
    if "pypi" in asked or (word.version and versions.named_version(word.version)):
        return asked
    # The lock holds the exact release, and `lock --upgrade` may move it within this one.
    minor = ".".join(map(str, versions.numbers(option.version or "")[:2]))
    return {**asked, "version": minor} if minor else asked


def _notes(role: str, option: Candidate | None, resolution: Resolution) -> Iterator[str]:
    component = resolution.filled.recipe.components[Name(role)]
    if role in _NOTES:
        yield _NOTES[role]
    elif role == "tensorflow" and component.pypi:
        extra = ", with NVIDIA's wheels for CUDA and cuDNN" if "[" in component.pypi[0] else ""
        yield f"From PyPI{extra}."
    elif role == "tensorflow":
        yield 'Options go into `build`, as features = { xla = true }. Add patches = ["patches/NAME.patch"].'
    elif option and isinstance(option.supply, Image):
        yield "The image's own."
    elif option and isinstance(option.supply, File):
        is_source = supplies().variant_of(option.supply).run
        yield "Its source, which is built first." if is_source else "The URL and hash are the catalog's."
    else:
        yield "From conda-forge" + (", solved apart from what runs." if role == "gcc" else ".")


def _lines(keys: Mapping[str, object]) -> str:
    return "".join(
        f"{key} = {inline(value).as_string()}\n" for key, value in keys.items() if value is not None
    )
