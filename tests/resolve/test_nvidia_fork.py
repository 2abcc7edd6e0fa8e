"""NVIDIA's fork of TensorFlow 1.15, which its version names, has bounds and packages of its own."""

import pytest

from tests.catalog.test_verdicts import check, rules
from tests.resolve.test_resolver import resolved

STACK = "cuda=12.1 cudnn=8.9 bazel=0.26.1 gcc=9 python=3.8 numpy=1.22.2 glibc=2.36 --gpu A100"
SOURCE = f'url = "https://example.org/source.tar.gz", sha256 = "{"a" * 64}", build.kind = "tensorflow"'


def expanded(lab, version):
    components = f'tensorflow = {{ version = "{version}", {SOURCE} }}'
    return resolved(lab, components, 'gpus = ["A100"]')


def test_the_stack_that_upstream_cannot_build_with_suits_the_fork(lab):
    assert check(lab, f"tensorflow=1.15.5+nv23.03 {STACK}", code=0)["verdict"] == "ok"
    refused = rules(check(lab, f"tensorflow=1.15.5 {STACK}", code=1), "refuse")
    assert {"source-predates-cuda-11", "grpc-gettid", "numpy-ufunc-signature"} <= refused


@pytest.mark.parametrize(
    ("words", "rule"),
    [
        ("1.15.5+nv22.12 cuda=12.0", "fork-predates-cuda"),
        ("1.15.5+nv23.03 cudnn=9.1", "fork-cudnn-headers"),
        ("1.15.5+nv23.03 bazel=0.27", "bazel-too-new"),
        ("1.15.5+nv23.03 numpy=1.24", "numpy-object-alias"),
        ("1.15.5+nv23.03 --gpu B200", "fork-predates-card"),
        ("1.15.5+nv23.03 --prebuilt --gpu B200", "fork-predates-card"),
        ("1.15.4+nv20.11 glibc=2.31", "grpc-gettid"),
        ("1.15.5+nv21.05 numpy=1.19", "numpy-ufunc-signature"),
    ],
)
def test_each_release_of_the_fork_has_its_own_bounds(lab, words, rule):
    assert rules(check(lab, f"tensorflow={words}", code=1), "refuse") == {rule}


def test_the_forks_wheel_is_not_judged_as_the_official_one(lab):
    assert check(lab, f"tensorflow=1.15.5+nv23.03 --prebuilt {STACK}", code=0)["verdict"] == "ok"


def test_a_source_build_of_the_fork_gets_what_its_readme_and_setup_script_name(lab):
    resolution = expanded(lab, "1.15.5+nv23.03")
    versions = {role: resolution.chosen[role].version for role in ("cuda", "cudnn", "python", "bazel")}
    assert versions == {"cuda": "12.1", "cudnn": "8.9.7.29", "python": "3.8", "bazel": "0.26.1"}
    components = resolution.expanded.recipe.components
    assert {"cuda-nvtx", "cuda-nvcc-impl"} <= set(components["cuda"].conda)
    assert "setupnovernormalize" in components["tensorflow-tools"].pypi
    assert "gast==0.3.3" in components["tensorflow"].requires


def test_an_early_release_of_the_fork_requires_what_upstream_does(lab):
    components = expanded(lab, "1.15.5+nv21.02").expanded.recipe.components
    assert "gast==0.2.2" in components["tensorflow"].requires
    assert "setupnovernormalize" not in components["tensorflow-tools"].pypi


@pytest.mark.parametrize(
    ("compiler", "warned"), [("", {"gcc-not-pinned"}), ('gcc = { host = true, version = "9" }', set())]
)
def test_a_gpu_build_of_ones_own_source_is_not_ok_without_a_compiler(lab, compiler, warned):
    lab.write("src/README", "")
    lab.recipe(
        f"""
        target.gpus = ["A100"]
        [components]
        cuda = {{ host = true, version = "12.1" }}
        tensorflow = {{ version = "1.15.5+nv23.03", path = "../src", needs = ["cuda"], provides = [], build.run = "true" }}
        {compiler}
        """
    )
    lab.cli("lock")
    assert rules(lab.cli("check", "--json").json, "warn") == warned
