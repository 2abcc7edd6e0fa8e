"""Which changes keep Bazel's state. The stand-in for Bazel counts the runs that its state has seen."""

import json

import pytest

from tfrecipe.lockfile.keys import remote_cache_key, state_key

COUNTER = r"""#!/bin/bash
base=$(printf '%s\n' "$@" | sed -n 's/^--output_base=//p')
mkdir -p "$base" bazel-bin
echo "$base" >> "$base/runs"
cp "$base/runs" bazel-bin/runs
"""
RECIPE = "recipes/demo.toml"


@pytest.fixture(params=["auto", "off"], ids=["sandbox", "no sandbox"])
def project(lab, request, monkeypatch):
    monkeypatch.setenv("TFRECIPE_SANDBOX", request.param)
    lab.write("bazel/bin/bazel", COUNTER).chmod(0o755)
    lab.write("src/WORKSPACE", "")
    lab.recipe(
        """
        components.bazel = { version = "0.19.2", path = "../bazel" }
        [components.app]
        path = "../src"
        build = { kind = "bazel", targets = "//:a", outputs = "runs", flags = ["--copt=-O1"], variables.V = "x" }
        """
    )
    return lab


def runs(lab):
    return (lab.realize().path("app") / "runs").read_text().splitlines()


def keep_state_under_its_former_name(lab):
    """Leave the store as an older tfrecipe left it after an unfinished build, and return the state's folder."""
    entry = lab.realize().path("app").parent
    inputs = json.loads((entry / "record.json").read_text())["inputs"]
    (state,) = lab.store.glob("builds/state/*")
    lab.write("src/edited", "")
    return state.rename(state.with_name(f"{remote_cache_key(inputs)[:20]}-app"))


def test_flags_targets_and_outputs_keep_the_state_but_variables_and_tools_do_not(project):
    (base,) = runs(project)
    for count, edit in enumerate([("-O1", "-O2"), ("//:a", "//:b"), ('"runs"', '"run*"')], start=2):
        project.edit(RECIPE, *edit)
        assert runs(project) == [base] * count
    project.edit(RECIPE, '"x"', '"y"')
    assert len(runs(project)) == 1
    project.write("bazel/bin/bazel", COUNTER + "# another release\n")
    assert len(runs(project)) == 1


def test_the_state_of_an_older_tfrecipe_is_found(project):
    former = keep_state_under_its_former_name(project)
    outcome = project.realize()
    bases = (outcome.path("app") / "runs").read_text().splitlines()
    assert len(bases) == 2
    if outcome.json["components"]["app"]["isolation"] == "none":
        assert bases[1] == str(former / "output")
    else:
        project.edit(RECIPE, "-O1", "-O2")
        assert len(runs(project)) == 3
        assert not former.exists()


def test_an_older_state_wins_over_that_of_other_flags(project):
    keep_state_under_its_former_name(project)
    project.edit(RECIPE, "-O1", "-O2")
    assert len(runs(project)) == 1
    project.edit(RECIPE, "-O2", "-O1")
    assert len(runs(project)) == 2


def test_tensorflows_flags_keep_the_state_but_its_features_do_not():
    def key(**settings):
        return state_key({"name": "tensorflow", "build": {"kind": "tensorflow", **settings}})

    assert key(flags=["-s"], cpu_flags=["-mavx"], cxx11_abi=False) == key() != key(features={"xla": True})
