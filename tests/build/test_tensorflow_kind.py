"""What the rehearsals of the shipped recipes do not reach, with a configure and a Bazel of a few lines."""

import zipfile

import attrs
import pytest

from tests.support import vendor
from tests.support.archives import Program, sha256, tar
from tests.support.configure_scripts import RELEASES, outline
from tests.support.lab import HOST_PYTHON
from tests.support.registries import wheel
from tests.support.server import status
from tfrecipe.build import preflight

BAZEL = """\
#!/bin/bash
mkdir -p bazel-bin/tensorflow/tools/pip_package/wheel_house
cp *.whl bazel-bin/tensorflow/tools/pip_package/wheel_house
echo "$* MPI_HOME=${MPI_HOME-}"
"""


@pytest.fixture
def project(lab):
    def project(settings="", names="TF_CUDA_PATHS TF_ENABLE_XLA TF_NEED_MPI", configure=None):
        lab.write("bazel/bazel", BAZEL).chmod(0o755)
        lab.write("src/configure.py", names)
        lab.write("src/.bazelrc", "build:nogcp --define=no_gcp_support=true\n")
        lab.write("src/tensorflow-2.17.0-py3-none-any.whl", wheel("tensorflow", "2.17.0"))
        honest = 'for on in $TF_ENABLE_XLA:xla $TF_NEED_MPI:mpi; do [ ${on%:*} = 0 ] || echo "build --config=${on#*:}"; done'
        lab.write("src/configure", f"{configure or honest} > .tf_configure.bazelrc\n")
        lab.recipe(
            f"""
            [components]
            {HOST_PYTHON}
            bazel = {{ path = "../bazel", version = "6.5.0" }}
            openmpi = {{}}
            [components.source]
            path = "../src"
            needs = ["openmpi"]
            build = {{ kind = "tensorflow"{settings} }}
            """
        )
        return lab

    return project


def test_2_17_ends_with_the_wheel_target_and_features_reach_it_as_answers_or_configs(project):
    lab = project(', features = { gcp = false, mpi = true }, libraries.mpi = "openmpi"')
    assert zipfile.is_zipfile(lab.realize().json["wheels"][0])
    told = lab.cli("log", "source").out.split()
    assert {"--config=nogcp", "//tensorflow/tools/pip_package:wheel", "MPI_HOME=$deps/openmpi"} <= set(told)
    assert "--config=cuda" not in told


@pytest.mark.parametrize(("settings", "warned"), [("", True), (', targets = "//:a", outputs = "a"', False)])
def test_a_disk_too_small_for_a_whole_build_is_warned_of(project, monkeypatch, settings, warned):
    probe = preflight.probe_disk
    monkeypatch.setattr(preflight, "probe_disk", lambda *a: attrs.evolve(probe(*a), free_bytes=3 * 10**9))
    assert ("needs about 5" in project(settings).cli("realize", "--dry-run").err) == warned


@pytest.mark.parametrize(("bazel", "passed"), [("0.24.1", False), ("0.26.1", True), ("6.5.0", False)])
def test_a_bazel_that_would_build_twice_is_held_to_python_3(project, bazel, passed):
    lab = project()
    lab.edit("recipes/demo.toml", "6.5.0", bazel)
    lab.realize()
    assert ("--python_version=PY3" in lab.cli("log", "source").out.split()) == passed


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"settings": ", features.xal = true"}, "did you mean 'xla'"),
        ({"settings": ", features.jemalloc = true"}, "of the 1.14 era, has no feature jemalloc"),
        ({"settings": ", features.mpi = true"}, "build.libraries.mpi"),
        ({"names": "HERMETIC_CUDA_VERSION"}, "prebuilt = true"),
    ],
    ids=range(4),
)
def test_what_cannot_be_built_is_refused_when_locking(project, options, words):
    assert words in project(**options).cli("lock", code=2).err


@pytest.mark.parametrize(
    ("configure", "words"),
    [
        ("while :; do echo Invalid path >&2; done", "kept asking a question"),
        ("true", "the feature xla is off"),
    ],
    ids=["loops", "ignores"],
)
def test_a_configure_that_loops_or_ignores_an_answer_is_stopped(project, configure, words):
    assert words in project(configure=configure).realize(code=5).err


@pytest.mark.parametrize(("feature", "code"), [("hdfs = true, jemalloc = false", 0), ("hdfs = false", 2)])
def test_features_are_checked_by_version_while_the_source_cannot_be_had(lab, server, feature, code):
    lab.write("bazel/bazel", BAZEL)
    lab.recipe(
        f"""
        waive.python-too-new = "nothing is built"
        [components]
        {HOST_PYTHON}
        bazel = {{ path = "../bazel", version = "0.15.0" }}
        [components.tensorflow]
        version = "1.12.0"
        url = "{server.serve("/source.tar.gz", status(404))}"
        sha256 = "{sha256(b"absent")}"
        build = {{ kind = "tensorflow", features = {{ {feature} }} }}
        """
    )
    outcome = lab.cli("lock", "--json", code=code)
    assert ("no-feature" in outcome.out) == bool(code)


# Like 1.13's, it prefers the NCCL that ldconfig knows, and records the folder that holds the library.
NCCL_CONFIGURE = """\
known=$(ldconfig -p | sed -n 's|.*libnccl.so .* => \\(.*\\)/libnccl.so|\\1|p')
NCCL_INSTALL_PATH=${known:-$NCCL_INSTALL_PATH/lib} NCCL_HDR_PATH=$NCCL_INSTALL_PATH/../include
ldconfig -p | grep -q libcudnn || exit 1
for name in CUDA_TOOLKIT_PATH CUDNN_INSTALL_PATH NCCL_INSTALL_PATH NCCL_HDR_PATH TF_NCCL_VERSION \\
  TF_CUDA_COMPUTE_CAPABILITIES GCC_HOST_COMPILER_PATH; do
  echo "build --action_env $name=\\"${!name}\\""
done > .tf_configure.bazelrc
"""
NCCL_BAZEL = """\
#!/bin/bash
mkdir -p bazel-bin
cp "$NCCL_INSTALL_PATH/libnccl.so.2" "$NCCL_HDR_PATH/nccl.h" bazel-bin
"""


@pytest.mark.parametrize("installed", [False, True], ids=["archive", "installed"])
def test_bazel_gets_the_recipes_nccl_whatever_ldconfig_knows(lab, installed):
    for name, text in (outline(RELEASES["1.13.1"]) | {"configure": NCCL_CONFIGURE}).items():
        lab.write(f"src/{name}", text)
    lab.write("bazel/bazel", NCCL_BAZEL).chmod(0o755)
    listing = "".join(f"echo '{name}.so (libc6) => /other/{name}.so'\n" for name in ("libnccl", "libcudnn"))
    lab.write("system.tar", tar({"top/bin/ldconfig": Program(f"#!/bin/sh\n{listing}")}))
    lab.write("cuda.tar", tar(vendor.toolkit("10.0.130")))
    lab.write("nccl.txz", vendor.nccl_archive("2.3.7"))
    lab.write(
        "usr/include/nccl.h", vendor.version_macros(["NCCL_MAJOR", "NCCL_MINOR", "NCCL_PATCH"], "2.3.7")
    )
    lab.write("usr/lib/x86_64-linux-gnu/libnccl.so.2", "libnccl 2.3.7")
    nccl = f'host = true, prefix = "{lab.folder}/usr"' if installed else 'path = "../nccl.txz"'
    lab.recipe(
        f"""
        target.compute_capabilities = ["7.0"]
        [components]
        {HOST_PYTHON}
        bazel = {{ path = "../bazel", version = "0.19.2" }}
        cuda = {{ path = "../cuda.tar", version = "10.0.130" }}
        nccl = {{ {nccl}, version = "2.3.7" }}
        loader.path = "../system.tar"
        [components.source]
        path = "../src"
        needs = ["loader"]
        build = {{ kind = "tensorflow", features.xla = false, targets = ["//:nccl"], outputs = ["libnccl.so.2"] }}
        """
    )
    built = lab.realize("--only", "source").path("source")
    assert (built / "libnccl.so.2").read_text() == "libnccl 2.3.7"
