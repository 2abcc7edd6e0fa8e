import os
import tomllib

import pytest

from tests.support.archives import sha256
from tests.support.lab import HOST_PYTHON

CUDA_9_2 = "f5454ec2cfdf6e02"
LAYOUTS = {
    "short": '# ours\n[components]\ncuda = "9.1"  # keep\nbazel = "0.19.2"\n',
    "dotted": '# ours\n[components]\ncuda.version = "9.1"  # keep\nbazel = "0.19.2"\ncuda.group = "main"\n',
    "inline": '# ours\n[components]\ncuda = { version = "9.1" }  # keep\nbazel = "0.19.2"\n',
    "table": '# ours\n[components.CUDA]\nversion = 9.1  # keep\nurl = "https://a.invalid/x"\nsize = 1\n[target]\n[components.bazel]\nversion = "0.19.2"\n',
}


def written(lab, name="demo"):
    return (lab.folder / f"recipes/{name}.toml").read_text()


def components(lab, name="demo"):
    return {key.lower(): value for key, value in tomllib.loads(written(lab, name))["components"].items()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_set_fills_in_url_and_hash_and_keeps_comments(lab, layout):
    lab.recipe(LAYOUTS[layout])
    lab.cli("set", "cuda=9.2")
    cuda = components(lab)["cuda"]
    assert (cuda["version"], cuda["sha256"][:16], cuda.get("size")) == ("9.2.148", CUDA_9_2, 1757268179)
    assert "cuda_9.2.148" in str(cuda.get("urls") or cuda["url"])
    assert written(lab).startswith("# ours\n")
    assert "# keep" in written(lab)
    assert "unchanged" in lab.cli("set", "cuda=9.2").out
    lab.cli("lock", "--offline")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_an_edit_keeps_the_files_encoding_and_line_endings(lab, encoding):
    path = lab.write(
        "recipes/demo.toml", LAYOUTS["short"].replace("ours", "é").replace("\n", "\r\n").encode(encoding)
    )
    lab.cli("set", "cuda=9.2")
    text = path.read_bytes().decode(encoding)
    assert text.startswith("# é\r\n")
    assert CUDA_9_2 in text
    assert text.count("\n") == text.count("\r\n")


def test_an_edit_keeps_the_files_mode(lab):
    (path := lab.recipe(LAYOUTS["short"])).chmod(0o600)
    lab.cli("set", "cuda=9.2")
    assert (CUDA_9_2 in written(lab), path.stat().st_mode & 0o777) == (True, 0o600)


def test_a_new_cuda_takes_its_cudnn_along_and_a_clash_changes_nothing(lab):
    lab.cli("init", "tensorflow=1.12", "--gpu", "GTX 1080", "--name", "demo")
    lab.cli("set", "cuda=10.0")
    assert components(lab)["cudnn"]["for_cuda"] == "10.0"
    before = written(lab)
    assert "cublas-moved" in lab.cli("set", "cuda=10.1", code=3, error="stack-conflict").err
    assert lab.cli("check", "--json", "demo", "bazel=0.23", code=1).json["verdict"] == "refuse"
    assert written(lab) == before


def test_set_keeps_tensorflow_a_source_build_and_can_switch_to_the_wheel(lab):
    lab.recipe('[components]\ntensorflow = "1.8"')
    lab.cli("set", "tensorflow=1.9")
    assert components(lab)["tensorflow"]["build"] == {"kind": "tensorflow"}
    assert "gcc" in lab.cli("check", "--json").json["stack"]
    lab.cli("set", "--prebuilt")
    assert components(lab)["tensorflow"] == {"version": "1.9.0", "prebuilt": True}


def test_set_hashes_a_file_that_the_catalog_lacks(lab, server):
    old = server.serve("/tool-1.0.bin", b"one")
    server.serve("/tool-1.1.bin", b"two")
    lab.recipe(f'[components.tool]\nversion = "1.0"\nurl = "{old}"\nsha256 = "{sha256(b"one")}"')
    assert "first use" in lab.cli("set", "tool=1.1").err
    assert components(lab)["tool"] == {
        "version": "1.1",
        "url": old.replace("1.0.bin", "1.1.bin"),
        "sha256": sha256(b"two"),
    }
    lab.cli("set", "tool=1.2", code=4)
    lab.cli("set", "tool=2", "--url", server.serve("/other.bin", b"three"))
    assert components(lab)["tool"]["sha256"] == sha256(b"three")


def test_set_changes_the_target_packages_and_what_is_inherited(lab):
    lab.recipe('extends = "tf2.15-cuda12.2-op"\n[target]\ncpu = "native"\n')
    lab.cli("set", "tensorflow=2.16", "--gpu", "a100", "numpy=1.26.4")
    target = tomllib.loads(written(lab))["target"]
    assert (target["gpus"], target["compute_capabilities"], target["cpu"][:6]) == (["A100"], [], "x86-64")
    assert components(lab) == {
        "tensorflow": {"pypi": ["tensorflow-cpu==2.16.*"]},
        "libs": {"pypi": ["numpy==1.26.4"]},
    }


def test_packages_are_added_replaced_and_removed_with_comments_intact(lab):
    lab.recipe(
        f'[components]\n{HOST_PYTHON}\nlibs.pypi = [\n  "one",  # first\n  "Two_Too>=1",  # second\n]\n'
    )
    lab.cli("add", "two-too<2", "three[x]")
    lab.cli("add", "demo", "--conda", "cmake=3.27")
    assert components(lab)["libs"]["pypi"] == ["one", "two-too<2", "three[x]"]
    assert components(lab)["conda-libs"] == {"conda": ["cmake=3.27"]}
    lab.cli("remove", "three", "cmake")
    assert list(components(lab)) == ["python", "libs"]
    assert '"one",  # first\n  "two-too<2",  # second' in written(lab)
    assert "'one'" in lab.cli("remove", "onee", code=2, error="no-component").err
    assert "two too" in lab.cli("add", "two too", code=2, error="usage").err


def test_a_package_that_is_asked_for_twice_is_removed_once(lab):
    lab.recipe(f'[components]\n{HOST_PYTHON}\nlibs.pypi = ["one>=1", "one<2"]')
    assert lab.cli("remove", "--json", "one").json["changes"] == ["libs: -one>=1", "libs: -one<2"]
    assert list(components(lab)) == ["python"]


def test_an_edit_that_cannot_be_locked_is_not_written(lab, pypi):
    pypi.wheel("one", "1.0")
    lab.recipe(f"[components]\n{HOST_PYTHON}\n")
    lab.cli("add", "--lock", "one")
    lab.cli("lock", "--check")
    before = written(lab)
    lab.cli("add", "--lock", "absent", code=3, error="pypi-conflict")
    assert written(lab) == before


def test_removing_what_is_inherited_or_needed(lab):
    lab.recipe('[components]\na = {}\nb.needs = ["a"]', "base")
    lab.recipe('extends = "base"')
    assert "'a'" in lab.cli("remove", "demo", "a", code=2, error="bad-recipe").err
    lab.cli("remove", "demo", "b")
    assert components(lab) == {"b": False}


def test_init_writes_a_commented_recipe_and_overwrites_none(lab):
    words = ["init", "tensorflow=1.12", "--gpu", "GTX 1080", "numpy=1.14"]
    lab.cli(*words)
    found = components(lab, "tf1.12-cuda9.0")
    assert all(len(found[role]["sha256"]) == 64 for role in ("tensorflow", "cuda", "cudnn", "bazel"))
    assert found["libs"]["pypi"] == ["numpy==1.14.*"]
    assert written(lab, "tf1.12-cuda9.0").count("\n# ") > 5
    assert lab.cli("check", "--json").json["verdict"] == "warn"
    lab.cli(*words, code=2, error="exists")


def test_init_fits_this_machines_card_and_driver(lab, monkeypatch):
    lab.write("bin/nvidia-smi", "#!/bin/sh\necho 'Tesla K80, 470.82.01, 11441, 3.7'\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{lab.folder / 'bin'}:{os.environ['PATH']}")
    stack = lab.cli("init", "--json", "--name", "demo").json["stack"]
    assert (stack["tensorflow"], stack["driver"]) == ("2.14.1", "470.82.01")
    assert 'gpus = ["Tesla K80"]' in written(lab)


@pytest.mark.parametrize("shipped", ["tf2.15-cuda12.2-cudnn-nccl", "tf1.3-cuda9.0"])
def test_a_copy_of_a_shipped_recipe_is_fresh(lab, shipped):
    lab.cli("init", "--from", shipped, "--name", "demo")
    assert "demo.lock: fresh" in lab.cli("lock", "--check").out
    lab.edit("recipes/demo.toml", "description", "# mine\ndescription")
    lab.cli("init", "--from", shipped, "--name", "demo", code=2, error="exists")


@pytest.fixture
def source_build(lab):
    lab.cli("init", "tensorflow=1.12", "--gpu", "GTX 1080", "--name", "demo")
    return lab


def test_a_new_cuda_is_not_blamed_on_the_cudnn_that_would_follow_it(source_build):
    refusal = source_build.cli("set", "cuda=10.0", "driver=396", code=3).err
    assert "driver-too-old" in refusal
    assert "cudnn-for-other-cuda" not in refusal


def test_check_accepts_what_set_accepts(source_build):
    words = ["demo", "tensorflow=1.13", "cuda=10.0", "bazel=0.19"]
    assert source_build.cli("check", "--json", *words).json["verdict"] != "refuse"
    source_build.cli("set", *words)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["set", "--prebuilt"], "build settings"),
        (["set", "cudaa=9.0"], "did you mean 'cuda'"),
        (["add", "--conda", "cmake>>3"], "not a conda spec"),
    ],
)
def test_an_edit_that_would_lose_or_garble_something_is_refused(lab, words, cause):
    lab.recipe(
        '[components.tensorflow]\nversion = "1.12"\nbuild = { kind = "tensorflow", features.xla = true }\n'
    )
    before = written(lab)
    assert cause in lab.cli(*words, code=2).err
    assert written(lab) == before


def test_a_version_that_the_catalog_lacks_does_not_hide_a_clash(lab):
    lab.recipe('[components]\ntensorflow = "1.13"\ncuda = "10.0"\ncudnn = "7.4.3"\ndriver = "396"')
    assert "driver-too-old" in {
        finding["rule"] for finding in lab.cli("check", "demo", "--json", code=1).json["findings"]
    }


@pytest.mark.parametrize("words", [["cuda=9.5"], ["tensorflow=1.16", "--prebuilt"]])
def test_a_release_that_never_was_is_not_ok(lab, words):
    assert "unknown-release" in lab.cli("check", *words).out
