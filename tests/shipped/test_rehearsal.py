"""Each shipped 1.x recipe from lock to wheel. Only what cannot be had is swapped for a stand-in.

Python, its packages and the tools are the real ones. The prompts are those of the real configure scripts.
"""

import json
import zipfile
from pathlib import Path

import pytest

import tfrecipe
from tests.support import vendor
from tests.support.archives import Program, sha256, tar
from tests.support.configure_scripts import RELEASES, outline
from tests.support.images import base_layer, publish
from tests.support.lab import REPOSITORY
from tests.support.server import status
from tfrecipe.catalog.downloads import known_downloads, known_source
from tfrecipe.lockfile.io import read_lock

pytestmark = pytest.mark.xdist_group("rehearsal")

STAND_INS = Path(__file__).with_name("rehearsal")
COMMON = ["PYTHON_LIB_PATH", "TF_NEED_CUDA", "TF_CUDA_COMPUTE_CAPABILITIES"]
LATER = [*COMMON, "CC_OPT_FLAGS", "TF_CUDA_CLANG", "TF_NEED_MPI"]
DEFINES = {
    "TF_NEED_JEMALLOC": "with_jemalloc",
    "TF_NEED_GCP": "with_gcp_support",
    "TF_NEED_HDFS": "with_hdfs_support",
    "TF_NEED_S3": "with_s3_support",
    "TF_NEED_KAFKA": "with_kafka_support",
    "TF_ENABLE_XLA": "with_xla_support",
    "TF_NEED_GDR": "with_gdr_support",
    "TF_NEED_VERBS": "with_verbs_support",
}
VERSION_CHECK = [["--batch", "--bazelrc=/dev/null", "version"]]


def defines(version):
    return {name: define for name, define in DEFINES.items() if name in RELEASES[version]["reads"]}


ERAS = {
    "tf1.8-cuda9.1": {
        "version": "1.8.0",
        "prompts": [
            *LATER,
            "TF_NEED_OPENCL_SYCL",
            "TF_NEED_TENSORRT",
            "TF_NCCL_VERSION",
            "TF_SET_ANDROID_WORKSPACE",
        ],
        "features": defines("1.8.0"),
        "imports": "enum, mock, numpy, six, wheel",
        "cache_flag": "--repository_cache",
        "needed": ["eigen_archive", "inner", "nasm"],
    },
    "tf1.3-cuda9.0": {
        "version": "1.3.0rc1",
        "prompts": [*LATER, "TF_NEED_OPENCL"],
        "features": defines("1.3.0rc1"),
    },
    "tf1.13-cuda10.0": {
        "version": "1.13.1",
        "prompts": [
            *LATER,
            "TF_NEED_OPENCL_SYCL",
            "TF_NEED_ROCM",
            "TF_NEED_TENSORRT",
            "TF_SET_ANDROID_WORKSPACE",
        ],
        "features": defines("1.13.1"),
        "imports": "keras_applications, keras_preprocessing, mock, numpy, six, wheel",
        "cache_flag": "--repository_cache",
    },
    "tf-a23f5d7-cuda8.0": {
        "version": "1.1.0rc0",
        "prompts": [*COMMON, "CC_OPT_FLAGS", "TF_NEED_OPENCL"],
        "features": defines("1.1.0rc0"),
        "script": "configure",
        "writes": ".bazelrc",
        "records_cuda": False,
        "bazel": [["clean", "--expunge"], ["fetch", "//tensorflow/..."]],
    },
}
DEFAULTS = {
    "script": "configure.py",
    "writes": ".tf_configure.bazelrc",
    "records_cuda": True,
    "bazel": VERSION_CHECK,
    "imports": "numpy, six, wheel",
    "cache_flag": "--experimental_repository_cache",
    "needed": ["eigen_archive", "inner"],
}


def change(name, old, new):
    return f"--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-{old}\n+{new}\n".encode()


def source_tree(era, server):
    archives = {name: tar({"top/word": f"{name}\n"}) for name in ("eigen_archive", "nasm", "unneeded")}
    # Declared only inside another download.
    inner = tar({"top/word": "inner\n"})
    deps = f'http_archive(name = "inner", url = "{server.serve("/inner.tar.gz", inner)}", sha256 = "{sha256(inner)}")'
    archives["eigen_archive"] = tar({"top/word": "eigen_archive\n", "top/deps.bzl": deps})
    server.serve("/eigen_archive.tar.gz", archives["eigen_archive"])
    server.serve("/mirror/nasm.tar.gz", archives["nasm"])
    # In early 2017, some archives were declared with no hash.
    pins = {
        name: f', sha256 = "{sha256(data)}"' * (era["script"] != "configure")
        for name, data in archives.items()
    }
    declarations = [
        f'  native.new_http_archive(name = "{name}", url = "{server.url(f"/{name}.tar.gz")}"{pin}, strip_prefix = "top")\n'
        for name, pin in pins.items()
    ]
    files = {
        "WORKSPACE": 'load("//tensorflow:workspace.bzl", "tf_workspace")\ntf_workspace()\n',
        "tensorflow/workspace.bzl": "def tf_workspace():\n" + "".join(declarations),
        "tensorflow/tools/pip_package/build_pip_package.sh": "",
        "third_party/gpus/cuda/BUILD": "cuda 8\n",
        "era.json": json.dumps(era),
        "stand_in.py": (STAND_INS / "configure.py").read_text(),
        **outline(RELEASES[era["version"]]),
    }
    files["configure"] = files.get("configure", "") + '"$PYTHON_BIN_PATH" stand_in.py\n'
    return tar({f"tensorflow/{name}": text for name, text in files.items()})


def rehearse(name, real_store, server, code=0, **changes):
    shipped, era = (
        tfrecipe.load(REPOSITORY / f"recipes/{name}.toml").components,
        DEFAULTS | ERAS[name] | changes,
    )
    bazel = Program((STAND_INS / "bazel.py").read_text())
    is_deb = shipped["bazel"].urls[0].endswith(".deb")
    files = {
        "tensorflow": source_tree(era, server),
        "cuda": vendor.nested_cuda_runfile(shipped["cuda"].version),
        "cudnn": vendor.cudnn_archive(shipped["cudnn"].version),
        "bazel": vendor.deb({"./usr/bin/bazel-real": bazel, "./etc/bazel.bazelrc": ""})
        if is_deb
        else vendor.bazel_installer(bazel),
    }
    if "nccl" in shipped:
        files["nccl"] = vendor.nccl_archive(shipped["nccl"].version)
    image = publish(server, [base_layer(), tar({"bin/gcc": Program("#!/bin/sh\necho 5.4.0\n")})])
    lines = [f'extends = "{name}"', "[components]", f'system.image = "{"@".join(image)}"']
    for component, data in files.items():
        own_name = (shipped[component].urls or ["source.tar.gz"])[0].rsplit("/", 1)[-1]
        lines.append(f'{component}.url = "{server.serve(f"/{own_name}", data)}"')
        lines.append(f'{component}.sha256 = "{sha256(data)}"')
    if "nasm" in shipped["tensorflow"].externals:
        server.serve("/nasm.tar.gz", status(404))
        lines.append(f'tensorflow.externals.nasm.urls = ["{server.url("/mirror/nasm.tar.gz")}"]')
    patches = []
    for number, patch in enumerate(shipped["tensorflow"].patches):
        text = (
            change("word", patch.external, "patched")
            if patch.external
            else change("third_party/gpus/cuda/BUILD", "cuda 8", "cuda 9")
        )
        external = f', external = "{patch.external}"' if patch.external else ""
        patches.append(f'{{ url = "{server.serve(f"/{number}.patch", text)}"{external} }}')
    lines.append(f"tensorflow.patches = [{', '.join(patches)}]")
    (recipe := real_store.folder / f"rehearsal-{name}.toml").write_text("\n".join(lines))
    # From the shipped lock, so that the real packages are the very ones that it pins.
    recipe.with_suffix(".lock").write_bytes((REPOSITORY / f"locks/{name}.lock").read_bytes())
    outcome = real_store("realize", recipe, "--only", "tensorflow", "--json", code=code)
    assert "never been built from its real files" in outcome.err
    if code:
        return outcome.err
    (built,) = [path for path in outcome.json["wheels"] if "tensorflow-" in Path(path).name]
    with zipfile.ZipFile(built) as archive:
        return json.loads(archive.read("tensorflow/told.json"))


AVX = "-mavx -mavx2 -mfma -mfpmath=both -msse4.2"


def holds(told, words, **variables):
    assert {*words, "--config=cuda", "//tensorflow/tools/pip_package:build_pip_package"} <= set(told["words"])
    assert {name: told["variables"].get(name) for name in variables} == variables


@pytest.mark.services
def test_tensorflow_1_8(real_store, server):
    told = rehearse("tf1.8-cuda9.1", real_store, server)
    versions = {"TF_CUDA_VERSION": "9.1", "TF_CUDNN_VERSION": "7", "TF_NCCL_VERSION": "2"}
    words = ["--config=opt", "--cxxopt=-D_GLIBCXX_USE_CXX11_ABI=0"]
    holds(told, words, TF_CUDA_COMPUTE_CAPABILITIES="3.7", TF_NEED_KAFKA="1", TF_ENABLE_XLA="0", **versions)
    assert told["externals"]["nasm"] == "nasm\n"


@pytest.mark.services
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"swaps": {"CUDNN_INSTALL_PATH": "/usr/lib"}}, "CUDNN_INSTALL_PATH is /usr/lib, not"),
        ({"writes": "elsewhere"}, "it wrote no .tf_configure.bazelrc"),
        (
            {"prompts": [*ERAS["tf1.8-cuda9.1"]["prompts"], "TF_NEW_QUESTION"]},
            "unanswered prompt: TF_NEW_QUESTION",
        ),
    ],
    ids=["swapped", "silent", "unanswered"],
)
def test_a_configure_that_strays_stops_the_build(real_store, server, changes, words):
    assert words in rehearse("tf1.8-cuda9.1", real_store, server, code=5, **changes)


@pytest.mark.heavy
def test_tensorflow_1_3(real_store, server):
    told = rehearse("tf1.3-cuda9.0", real_store, server)
    holds(
        told,
        ["--config=opt"],
        TF_CUDA_VERSION="9.0",
        TF_CUDA_COMPUTE_CAPABILITIES="6.1",
        TF_NEED_JEMALLOC="1",
    )
    assert told["externals"]["eigen_archive"] == "patched\n"
    assert told["variables"]["JAVA_HOME"].endswith("/jdk")


@pytest.mark.heavy
def test_tensorflow_1_13(real_store, server):
    told = rehearse("tf1.13-cuda10.0", real_store, server)
    answers = {"TF_CUDA_COMPUTE_CAPABILITIES": "3.7,5.2,7.0", "TF_ENABLE_XLA": "1", "TF_NCCL_VERSION": None}
    holds(told, ["--config=opt", "--config=mkl"], CC_OPT_FLAGS=AVX, TF_CUDA_VERSION="10.0", **answers)


@pytest.mark.heavy
def test_tensorflow_1_1(real_store, server):
    told = rehearse("tf-a23f5d7-cuda8.0", real_store, server)
    words = ["-c", "opt", *(f"--copt={flag}" for flag in AVX.split())]
    holds(told, words, TF_CUDA_VERSION="8.0", TF_CUDNN_VERSION="5", TF_CUDA_COMPUTE_CAPABILITIES="5.2,6.1")


@pytest.mark.services
def test_with_no_network_it_locks_plans_and_names_each_missing_file(real_store):
    cut_off = {
        "prefix": ["unshare", "--user", "--map-root-user", "--net"],
        "home": "empty",
        "variables": {"TFRECIPE_RETRIES": "0"},
    }
    assert "fresh" in real_store("lock", "tf1.8-cuda9.1", **cut_off).out
    plan = real_store("realize", "tf1.8-cuda9.1", "--dry-run", **cut_off)
    assert "Would build tensorflow" in plan.out
    assert "(Bazel's @eigen_archive)" in plan.out
    message = real_store("realize", "tf1.8-cuda9.1", code=4, **cut_off).err
    components = tfrecipe.load(REPOSITORY / "recipes/tf1.8-cuda9.1.toml").components
    for name in ("bazel", "cuda", "cudnn", "nccl", "tensorflow"):
        assert components[name].urls[0] in message
        assert components[name].sha256 in message
    assert "buildpack-deps" in message
    assert "tfrecipe import" in message
    source = known_source(read_lock(REPOSITORY / "locks/tf1.8-cuda9.1.lock").components["tensorflow"].source)
    for download in known_downloads(source):
        assert f"@{download.name}" in message
        assert not download.needed or download.sha256 in message
    assert "numpy-1.14" in message
    assert "python-2.7" in message
