"""Builds with real Bazel releases from 0.17 to 2.0. Bazel is slow to start, so one story covers most."""

import pytest

from tests.support.archives import sha256, tar
from tests.support.bazels import PROGRAMS, bazel_component
from tests.support.lab import HOST_PYTHON
from tfrecipe.versions import numbers

IN_CI = ("0.19.1", "2.0.0")
RELEASES = [
    pytest.param(version, marks=pytest.mark.services if version in IN_CI else pytest.mark.heavy)
    for version in PROGRAMS
]
LOAD = 'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")\n'

# The stamp differs each time that its action runs. The compiler finds greeting.h only through a variable.
BUILD = """
genrule(name = "stamp", outs = ["stamp.in"], cmd = "date +%N > $@")
cc_binary(name = "hello", srcs = ["hello.c"])
genrule(name = "inner_tool", outs = ["inner_tool.in"], cmd = 'echo "$$GREETING" > $@')
genrule(name = "tool", outs = ["tool.in"], TOOLS = [":inner_tool"], cmd = 'cat $(location :inner_tool) > $@; echo "$$GREETING" >> $@')
genrule(name = "copy", srcs = [":stamp"], outs = ["stamp.txt"], cmd = "cp $< $@")
genrule(
    name = "report",
    srcs = [":stamp.txt", "@inner//:word"],
    TOOLS = [":hello", ":tool"],
    outs = ["report.txt"],
    cmd = "($(location :hello); cat $(location @inner//:word) $(location :tool); echo $(FROM_RC) $(WORD)) > $@",
)
genrule(name = "extra", outs = ["extra.txt"], cmd = "touch $@")
"""
HELLO = "#include <greeting.h>\nint main(void) { return puts(mispelt) < 0; }\n"
FIX = "--- a/hello.c\n+++ b/hello.c\n@@ -2 +2 @@\n-{}\n+{}\n".format(
    HELLO.splitlines()[1], HELLO.splitlines()[1].replace("mispelt", "HELLO")
)
PLATFORM = 'platform(name = "own", parents = ["@local_config_platform//:host"])\n'
# From 0.29 Bazel itself loads these repositories, whose rules are then only the native ones.
RULES = {
    "cc": ["cc_binary", "cc_library", "cc_proto_library", "cc_test", "cc_toolchain", "cc_toolchain_suite"],
    "java": ["java_binary", "java_import", "java_runtime", "java_toolchain"],
    "proto": ["proto_library"],
}


def repository(files):
    return tar({f"top/{name}": text for name, text in {"WORKSPACE": "", "BUILD": "", **files}.items()})


def rules_externals(server):
    for language, rules in RULES.items():
        macros = "".join(f"def {rule}(**given):\n    native.{rule}(**given)\n" for rule in rules)
        data = repository({f"{language}/BUILD": "", f"{language}/defs.bzl": macros})
        url = server.serve(f"/rules_{language}.tar.gz", data)
        yield f'externals.rules_{language} = {{ url = "{url}", sha256 = "{sha256(data)}" }}'


@pytest.mark.usefixtures("_sandboxed")
@pytest.mark.parametrize("version", RELEASES)
def test_a_real_bazel_fetches_fails_and_goes_on_after_a_patch_and_a_flag(lab, server, tmp_path, version):
    release = numbers(version)
    inner = repository({"BUILD": 'exports_files(["word"])', "word": "inner\n", "name.bzl": "NAME = 1\n"})
    # Only Bazel's log of workspace rules shows a URL that is computed, and 0.17 keeps no such log.
    url = repr(server.serve("/inner.tar.gz", inner)) + (' + ""' if release >= (0, 18) else "")
    declaration = (
        f'http_archive(name = "inner", urls = [{url}], sha256 = "{sha256(inner)}", strip_prefix = "top")'
    )
    outer = repository({"deps.bzl": f"{LOAD}def deps():\n    {declaration}\n"})
    # The sandbox hides this file. Bazel gives up on it at once, while it retries a server for 13 s.
    outer_url = lab.write("outer.tar.gz", outer).as_uri()
    # TensorFlow 2 registers an execution platform of its own.
    own_platform = release >= (2,)
    lab.write(
        "src/WORKSPACE",
        f'{LOAD}http_archive(name = "outer", urls = ["{outer_url}"], '
        f'sha256 = "{sha256(outer)}", strip_prefix = "top")\n'
        'load("@outer//:deps.bzl", "deps")\ndeps()\nload("@inner//:name.bzl", "NAME")\n'
        + 'register_execution_platforms("//:own")\n'
        * own_platform,
    )
    lab.write(
        "src/BUILD",
        BUILD.replace("TOOLS", "exec_tools" if release >= (0, 28) else "tools") + PLATFORM * own_platform,
    )
    lab.write("src/hello.c", HELLO)
    lab.write("src/tools/bazel.rc", "build --define=FROM_RC=rc\n")
    lab.write("headers/greeting.h", '#include <stdio.h>\n#define HELLO "hello"\n')
    lab.write("recipes/fix.patch", FIX)
    externals = "\n".join(rules_externals(server)) if release >= (0, 29) else ""
    lab.recipe(
        f"""
        [components]
        {bazel_component(version, tmp_path)}
        headers.path = "../headers"
        [components.app]
        path = "../src"
        needs = ["bazel", "headers"]
        patches = []
        {externals}
        [components.app.build]
        kind = "bazel"
        targets = ["//:report", "//:extra"]
        outputs = "*.txt"
        flags = ["--define=WORD=one", "--keep_going"]
        variables = {{ GREETING = "a 'b'\\n# c", CPATH = "$deps/headers" }}
        """
    )

    error = lab.realize(code=5).json["error"]
    assert error["code"] == "build-failed"
    assert error["first_error"].startswith("hello.c:2:"), error["message"]
    assert "mispelt" in error["first_error"]
    assert server.asked_for("/inner.tar.gz")
    # Bazel failed on both downloads before they were supplied, which is not why the build failed.
    assert "download-failed" not in {diagnosis["code"] for diagnosis in error["diagnoses"]}
    (stamp,) = {
        file.read_text() for file in lab.store.glob("builds/state/*/output/execroot/*/bazel-out/*/*/stamp.in")
    }
    assert list(lab.store.glob("builds/state/*/output/execroot/*/bazel-out/*/*/extra.txt"))

    lab.edit("recipes/demo.toml", "patches = []", 'patches = ["fix.patch"]')
    lab.edit("recipes/demo.toml", "WORD=one", "WORD=two")
    lab.edit("recipes/demo.toml", ', "//:extra"', "")
    result = lab.realize("--offline").path("app")
    assert {file.name: file.read_text() for file in result.iterdir()} == {
        "report.txt": "hello\ninner\n" + "a 'b'\n# c\n" * 2 + "rc two\n",
        "stamp.txt": stamp,
    }


# As in TensorFlow 1.15, whose pip package depends on all of TensorFlow both directly and through a tool.
SHARED_WITH_A_TOOL = """
genrule(name = "library", outs = ["library.py"], cmd = "touch $@")
py_binary(name = "tool", srcs = ["tool.py", ":library"], python_version = "PY2")
genrule(name = "api", srcs = [":library", ":tool"], outs = ["api.txt"], cmd = "touch $@")
"""


@pytest.mark.heavy
@pytest.mark.usefixtures("_sandboxed")
@pytest.mark.parametrize("version", [version for version in PROGRAMS if numbers(version) >= (0, 25)])
def test_tensorflow_is_not_built_again_for_a_tool_marked_as_python_2(lab, server, tmp_path, version):
    for name in ("WORKSPACE", "tool.py"):
        lab.write(f"src/{name}", "")
    lab.write("src/BUILD", SHARED_WITH_A_TOOL)
    lab.write("src/configure.py", "TF_CUDA_PATHS")
    lab.write("src/configure", "touch .tf_configure.bazelrc")
    lab.write("src/.bazelrc", "build:opt -c opt\n")
    externals = "\n".join(rules_externals(server)) if numbers(version) >= (0, 29) else ""
    lab.recipe(
        f"""
        [components]
        {HOST_PYTHON}
        {bazel_component(version, tmp_path)}
        [components.source]
        path = "../src"
        {externals}
        build = {{ kind = "tensorflow", targets = "//:api", outputs = "api.txt" }}
        """
    )
    lab.realize()
    assert len(list(lab.store.glob("builds/state/*/output/execroot/*/bazel-out/*/*/library.py"))) == 1
