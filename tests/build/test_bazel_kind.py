"""With conda-forge's Bazel: 4 unpacks itself, while later ones come with an install base."""

import pytest

from tests.support.archives import sha256, tar
from tests.support.lab import spawn
from tests.support.server import status
from tfrecipe.files import remove_tree

BUILD = """
genrule(name = "slow", outs = ["slow.stamp"], cmd = "date +%N > $@")
genrule(name = "copy", srcs = ["slow.stamp"], outs = ["slow.txt"], cmd = "cp $< $@")
genrule(name = "quick", srcs = ["word"], outs = ["NAME.txt"], cmd = "echo $$GREETING $$(cat $<) > $@")
"""


@pytest.mark.heavy
@pytest.mark.parametrize("version", ["4.0", "7"])
def test_bazel_redoes_only_what_changed_and_rebuild_redoes_all(lab, version):
    lab.write("src/WORKSPACE", "")
    lab.write("src/BUILD", BUILD.replace("NAME", "first"))
    lab.write("src/word", "one")
    lab.recipe(
        f"""
        [components]
        bazel = "{version}"
        [components.app]
        path = "../src"
        build = {{ kind = "bazel", targets = "//:all", outputs = "*.txt", variables.GREETING = "a b" }}
        """
    )
    first = lab.realize().path("app")
    assert (first / "first.txt").read_text() == "a b one\n"
    lab.write("src/BUILD", BUILD.replace("NAME", "second"))
    lab.write("src/word", "two")
    second = lab.realize().path("app")
    assert sorted(path.name for path in second.iterdir()) == ["second.txt", "slow.txt"]
    assert (second / "second.txt").read_text() == "a b two\n"
    assert (second / "slow.txt").read_text() == (first / "slow.txt").read_text()
    assert lab.realize("--rebuild", code=1).json["components"]["app"]["differences"] == ["slow.txt"]


LOAD = 'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")\n'
FILES = 'exports_files(["word"])'
FIX = "--- a/word\n+++ b/word\n@@ -1 +1 @@\n-broken\n+mended\n"


@pytest.mark.heavy
def test_bazels_downloads_come_through_the_store_at_every_level_and_can_be_patched(lab, server):
    def declared(name, data, answer=None, hashed=True):
        url = server.serve(f"/{name}.tar.gz", answer or data)
        pin = f', sha256 = "{sha256(data)}"' if hashed else ""
        return f'http_archive(name = "{name}", urls = ["{url}"], strip_prefix = "top"{pin})\n'

    def repository(word, **more):
        return tar(
            {
                f"top/{name}": text
                for name, text in {"BUILD": FILES, "WORKSPACE": "", "word": word, **more}.items()
            }
        )

    # What "outer" declares shows only once Bazel has loaded it.
    deps = f"{LOAD}def deps():\n    {declared('inner', repository('inner'))}"
    moved = repository("moved\n")
    lab.write(
        "src/WORKSPACE",
        LOAD
        + declared("outer", repository("broken\n", **{"deps.bzl": deps}))
        + declared("moved", moved, status(404))
        + declared("bare", repository("bare\n"), hashed=False)
        + declared("unneeded", b"", status(404))
        + 'load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")\n'
        + f'git_repository(name = "cloned", remote = "{server.url("/cloned.git")}", tag = "v1")\n'
        + 'load("@outer//:deps.bzl", "deps")\ndeps()\n',
    )
    sources = [f"@{name}//:word" for name in ("outer", "moved", "bare", "cloned", "inner")]
    lab.write(
        "src/BUILD",
        f'genrule(name = "all", srcs = {sources}, outs = ["words"], cmd = "cat $(SRCS) > $@; grep mended $@")',
    )
    lab.write("recipes/fix.patch", FIX)
    cloned = repository("cloned\n")
    recipe = lab.recipe(
        f"""
        [components]
        bazel = "6.5"
        [components.app]
        path = "../src"
        build = {{ kind = "bazel", targets = "//:all", outputs = "words" }}
        externals.cloned = {{ url = "{server.serve("/cloned.tar.gz", cloned)}", sha256 = "{sha256(cloned)}" }}
        """
    )
    assert "externals.moved.urls" in lab.realize(code=4).err
    server.requests.clear()  # a failure looks at every declared URL, to list all that are dead
    recipe.write_text(
        recipe.read_text() + f'externals.moved.urls = ["{server.serve("/mirror.tar.gz", moved)}"]\n'
    )
    lab.cli("fetch")
    asked = len(server.requests)
    assert "Executing genrule //:all failed" in lab.realize("--offline", code=5).err
    recipe.write_text(recipe.read_text() + 'patches = [{ path = "fix.patch", external = "outer" }]\n')
    assert (
        lab.realize("--offline").path("app") / "words"
    ).read_text() == "mended\nmoved\nbare\ncloned\ninner"
    assert len(server.requests) == asked
    assert not server.asked_for("/unneeded.tar.gz")

    lab.cli("bundle", lab.store.with_name("app.bundle"))
    (far := lab.folder.with_name("far")).mkdir()
    there = {"cwd": far, "variables": {"TFRECIPE_HOME": str(far / "store")}}
    spawn("import", lab.store.with_name("app.bundle"), **there)
    again = spawn("realize", "--offline", "--locked", "--json", **there)
    assert (again.path("app") / "words").read_text() == "mended\nmoved\nbare\ncloned\ninner"
    remove_tree(far)


def stand_in(lab, version, more=""):
    lab.write("bazel/bin/bazel", "#!/bin/bash\nmkdir bazel-bin; cp platform_mappings bazel-bin/\n").chmod(
        0o755
    )
    lab.write("src/WORKSPACE", "")
    lab.recipe(
        f"""
        components.bazel = {{ version = "{version}", path = "../bazel" }}
        [components.app]
        path = "../src"
        build = {{ kind = "bazel", targets = "//:all", outputs = "platform_mappings" }}
        {more}
        """
    )


@pytest.mark.parametrize(("version", "replaces"), [("0.3.2", False), ("0.4.5", True)])
def test_a_bazel_that_lacks_a_needed_flag_is_refused(lab, server, version, replaces):
    archive = tar({"top/WORKSPACE": ""})
    external = (
        f'externals.x = {{ url = "{server.serve("/x.tar.gz", archive)}", sha256 = "{sha256(archive)}" }}'
    )
    stand_in(lab, version, external * replaces)
    assert lab.realize(code=5).json["error"]["code"] == "bazel-too-old"


def test_a_sources_own_platform_mappings_stay(lab):
    stand_in(lab, "2.0.0")
    lab.write("src/platform_mappings", "flags:\n")
    outcome = lab.realize()
    assert (outcome.path("app") / "platform_mappings").read_text() == "flags:\n"
    assert "exec_tools" in outcome.err
