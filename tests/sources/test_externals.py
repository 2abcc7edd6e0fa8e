"""Replacing Bazel's downloads, and reporting those that cannot be had.

Most of these play Bazel's part: they read the rewritten declaration, and unpack what the cache holds for it.
"""

import subprocess
import tarfile
import zipfile

import attrs
import pytest

import tfrecipe
from tests.support.archives import sha256, tar
from tests.support.lab import spawn
from tests.support.server import status
from tfrecipe.api.session import open_context
from tfrecipe.catalog.downloads import Origin, origins
from tfrecipe.errors import TfrecipeError
from tfrecipe.files import copy_tree, remove_tree
from tfrecipe.lockfile.io import read_lock
from tfrecipe.lockfile.keys import node_inputs
from tfrecipe.sources.bazel.declarations import declarations_in
from tfrecipe.sources.bazel.externals import Externals
from tfrecipe.sources.kinds import inputs_of

A, B, C = "a" * 64, "b" * 64, "c" * 64
FIX = "--- a/word\n+++ b/word\n@@ -1 +1 @@\n-new\n+patched\n"


def commit(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    identity = ["-c", "user.name=t", "-c", "user.email=t@localhost"]
    for words in (["init", "-b", "main"], ["add", "-A"], ["commit", "-m", "one"]):
        subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)
    return folder


class Project:
    def __init__(self, lab, server):
        self.lab, self.server, self.calls = lab, server, []
        self.cache = lab.store.with_name("cache")
        lab.write("bazel/bazel", "")

    def declare(self, name, hashed=A, file="lib.tar.gz", prefix="lib-1"):
        pin = f', sha256 = "{hashed}"' if hashed else ""
        url = self.server.url(f"/{file}")
        self.calls.append(f'http_archive(name = "{name}", url = "{url}", strip_prefix = "{prefix}"{pin})')

    def write(self, *lines):
        self.lab.write("src/WORKSPACE", "\n".join(self.calls))
        build = 'build = { kind = "bazel", targets = "//:a", outputs = "a" }'
        head = ['components.bazel.path = "../bazel"', "[components.app]", 'path = "../src"', build]
        return self.lab.recipe("\n".join([*head, *lines]))

    def lock(self, *lines):
        self.write(*lines)
        self.lab.cli("lock")
        return read_lock(self.lab.folder / "locks/demo.lock")

    def load(self, *lines, asking=None):
        """Return the declarations that Bazel would read, after it has asked for these or for all."""
        node, source = self.lock(*lines).components["app"], self.lab.store.with_name("source")
        remove_tree(source)
        copy_tree(self.lab.folder / "src", source)
        with open_context(self.lab.folder / "recipes/demo.toml", None) as context:
            for wanted in inputs_of(node, context):
                wanted.fetch(context)
            externals = Externals(node, source, self.cache, context)
            externals.prepare()
            declared = declarations_in(source)
            while externals.supply(d for d in declared if asking is None or d.name in asking):
                pass
        return {declaration.name: declaration for declaration in declared}

    def refusal(self, *lines, asking=None):
        with pytest.raises(TfrecipeError) as caught:
            self.load(*lines, asking=asking)
        return caught.value

    def cached(self, declaration):
        file = self.cache / "content_addressable/sha256" / declaration.sha256 / "file"
        assert sha256(file.read_bytes()) == declaration.sha256
        return file

    def files(self, declaration):
        """Unpack in the format that the URL names, as Bazel does."""
        if declaration.urls[0].endswith(".zip"):
            with zipfile.ZipFile(self.cached(declaration)) as archive:
                return {name: archive.read(name).decode() for name in archive.namelist()}
        with tarfile.open(self.cached(declaration), f"r:{declaration.urls[0].rsplit('.')[-1]}") as archive:
            return {m.name: archive.extractfile(m).read().decode() for m in archive if m.isfile()}

    def archive(self, files, more=""):
        data = tar(files)
        return f'{{ url = "{self.server.serve("/other.tar.gz", data)}", sha256 = "{sha256(data)}"{more} }}'


@pytest.fixture
def project(lab, server):
    return Project(lab, server)


@pytest.mark.parametrize("file", ["lib.tar.gz", "lib.tar.bz2", "lib.tar.xz", "lib.zip"])
@pytest.mark.parametrize("form", ["archive", "local archive", "git", "folder"])
def test_each_form_takes_the_declared_top_folder_and_format(project, lab, form, file):
    project.declare("lib", file=file)
    lab.write("folder/word", "new\n")
    lab.write("other.tgz", tar({"renamed/word": "new\n"}))
    entry = {
        "archive": project.archive({"renamed/word": "new\n"}),
        "local archive": '{ path = "../other.tgz" }',
        "git": '{ git = "../folder", rev = "main" }',
        "folder": '{ path = "../folder" }',
    }[form]
    commit(lab.folder / "folder", {})
    assert project.files(project.load(f"externals.lib = {entry}")["lib"]) == {"lib-1/word": "new\n"}
    assert "fresh" in lab.cli("lock", "--check").out


@pytest.mark.parametrize(
    ("declared", "files", "keys", "expected"),
    [
        ("lib-1/src", ["top/src/word"], "", ["lib-1/src/word"]),
        ("lib-1/src", ["top/code/word", "top/doc"], ', strip_prefix = "top/code"', ["lib-1/src/word"]),
        ("lib-1", ["word", "other"], "", ["lib-1/other", "lib-1/word"]),
        ("lib-1", ["only/word"], ', strip_prefix = "."', ["lib-1/only/word"]),
        ("", ["top/word"], ', add_prefix = "fft"', ["fft/word"]),
        ("", ["fft/word"], "", ["fft/word"]),
    ],
)
def test_the_prefixes_say_where_a_replacements_files_go(project, declared, files, keys, expected):
    project.declare("lib", prefix=declared)
    entry = project.archive(dict.fromkeys(files, ""), keys)
    assert sorted(project.files(project.load(f"externals.lib = {entry}")["lib"])) == expected


@pytest.mark.parametrize(
    ("declaration", "entry"),
    [
        ({"prefix": "lib-1/src"}, 'path = "../folder"'),
        ({"prefix": "../lib"}, 'path = "../folder"'),
        ({}, 'path = "../folder", strip_prefix = "absent"'),
        ({}, 'path = "../folder/word"'),
        ({"file": "LICENSE.txt", "prefix": ""}, 'path = "../folder"'),
    ],
)
def test_a_replacement_that_cannot_fit_is_refused(project, lab, declaration, entry):
    project.declare("lib", **declaration)
    lab.write("folder/word", "")
    assert project.refusal(f"externals.lib = {{ {entry} }}").code == "bad-external"


@pytest.mark.parametrize(
    "entry",
    [
        'git = "../folder"',
        'rev = "main"',
        'path = "../absent"',
        'path = "../bazel", url = "http://localhost/a"',
        f'git = "../folder", rev = "main", sha256 = "{A}"',
        'url = "http://localhost/a", strip_prefix = "a"',
        'path = "../bazel", add_prefix = "../a"',
    ],
)
def test_a_faulty_entry_is_refused_when_the_recipe_is_read(project, entry):
    with pytest.raises(TfrecipeError) as caught:
        tfrecipe.load(project.write(f"externals.lib = {{ {entry} }}"))
    assert caught.value.code == "bad-recipe"


def test_a_single_file_is_replaced_as_it_is_also_where_its_hash_is_a_key(project, lab):
    project.calls.append(f'http_file(name = "text", sha256_urls = {{"{A}": ["http://localhost/a.txt"]}})')
    lab.write("LICENSE", "terms")
    assert project.cached(project.load('externals.text.path = "../LICENSE"')["text"]).read_text() == "terms"


def test_an_archive_that_fits_keeps_its_bytes_and_the_key_of_earlier_locks(project):
    project.declare("lib")
    line, hashed = f"externals.lib = {project.archive({'lib-1/word': ''})}", sha256(tar({"lib-1/word": ""}))
    assert project.load(line)["lib"].sha256 == hashed
    assert node_inputs(project.lock(line), "app", {})["externals"] == {"lib": hashed}


def test_the_key_follows_a_replacements_content_and_layout_but_not_its_place(project, lab):
    def identity(entry):
        return str(node_inputs(project.lock(f"externals.lib = {{ {entry} }}"), "app", {})["externals"])

    project.declare("lib")
    for name, text in {"one": "a", "copy": "a", "two": "b"}.items():
        lab.write(f"{name}/word", text)
    assert identity('path = "../one"') == identity('path = "../copy"')
    entries = ['path = "../one"', 'path = "../two"', 'path = "../one", add_prefix = "a"']
    assert len(set(map(identity, entries))) == 3


@pytest.mark.parametrize("hashed", [A, None])
def test_one_entry_serves_every_name_of_a_file_and_a_patch_only_its_own(project, lab, server, hashed):
    server.serve("/lib.tar.gz", tar({"lib-1/word": "old\n"}))
    for name in ("first", "second", "own"):
        project.declare(name, hashed)
    project.lock()
    lab.write("new/word", "new\n")
    lab.write("own/word", "own\n")
    lab.write("recipes/fix.patch", FIX)
    declared = project.load(
        'externals.first.path = "../new"',
        'externals.own.path = "../own"',
        'patches = [{ path = "fix.patch", external = "first" }]',
    )
    words = {name: project.files(declaration)["lib-1/word"] for name, declaration in declared.items()}
    assert words == {"first": "patched\n", "second": "new\n", "own": "own\n"}


def test_a_replacement_takes_the_place_of_an_inherited_mirror(lab):
    lab.write("nasm/word", "")
    recipe = lab.recipe('extends = "tf1.8-cuda9.1"\ncomponents.tensorflow.externals.nasm.path = "../nasm"')
    entry = tfrecipe.load(recipe).components["tensorflow"].externals["nasm"]
    assert (entry.path, entry.urls) == (lab.folder / "nasm", ())


def test_a_replacement_that_cannot_be_had_matters_only_when_it_is_needed_or_patched(project, lab, server):
    project.declare("lib")
    line = f'externals.lib = {{ url = "{server.url("/gone.tgz")}", sha256 = "{B}" }}'
    assert project.load(line, asking=[])["lib"].sha256 == B
    assert project.refusal(line).code == "fetch-failed"
    lab.write("recipes/fix.patch", FIX)
    patched = 'patches = [{ path = "fix.patch", external = "lib" }]'
    assert project.refusal(line, patched, asking=[]).code == "fetch-failed"


def test_only_an_undeclared_name_that_is_close_to_a_declared_one_draws_a_warning(project, lab):
    project.declare("eigen_archive")
    project.write('externals.eigen_achive.path = "../bazel"', 'externals.cloned.path = "../bazel"')
    warnings = lab.cli("lock").err
    assert "'eigen_archive'" in warnings
    assert "cloned" not in warnings


@pytest.mark.parametrize(
    ("given", "own", "expected"),
    [
        ('build_file = "//third_party:near.BUILD"', {}, {"BUILD.bazel": "from a file"}),
        ('build_file_content = "in place"', {}, {"BUILD.bazel": "in place"}),
        (
            'build_file_content = "in place"',
            {"top/BUILD": "its own", "top/WORKSPACE": ""},
            {"BUILD": "its own"},
        ),
    ],
)
def test_an_overridden_repository_gets_the_build_file_of_its_rule(
    project, lab, tmp_path, given, own, expected
):
    lab.write("src/third_party/near.BUILD", "from a file")
    project.calls.append(f'new_local_repository(name = "near", path = "../near", {given})')
    node = project.lock(f"externals.near = {project.archive({'top/word': 'w', **own})}").components["app"]
    with open_context(lab.folder / "recipes/demo.toml", None) as context:
        externals = Externals(node, lab.folder / "src", project.cache, context)
        assert externals.unpack_undeclared(tmp_path / "made") == ["near"]
    assert {file.name: file.read_text() for file in tmp_path.glob("made/near/BUILD*")} == expected


def test_a_replacement_overrides_a_name_that_a_download_declares_first(project, lab, tmp_path):
    project.declare("lib")
    node = project.lock(f"externals.lib = {project.archive({'top/word': 'new'})}").components["app"]
    with open_context(lab.folder / "recipes/demo.toml", None) as context:
        externals = Externals(node, lab.folder / "src", project.cache, context)
        externals.prepare()
        (own,) = declarations_in(lab.folder / "src")
        assert externals.unpack_shadowed([own], tmp_path / "made") == []
        earlier = [attrs.evolve(own, sha256=B)]
        assert externals.unpack_shadowed(earlier, tmp_path / "made") == ["lib"]
        # Bazel is not started again for the same repository.
        assert externals.unpack_shadowed(earlier, tmp_path / "made") == []
    assert (tmp_path / "made/lib/word").read_text() == "new"
    assert (tmp_path / "made/lib/WORKSPACE").is_file()


def test_an_unreachable_commit_is_pending_and_nothing_is_built(project, lab, server):
    project.declare("lib")
    project.write(f'externals.lib = {{ git = "{server.url("/gone.git")}", rev = "main" }}')
    lab.cli("lock", "--allow-pending")
    assert lab.realize(code=4).json["error"]["code"] == "pending"


@pytest.mark.parametrize(("name", "is_typo"), [("rules_docker", False), ("rules_closur", True)])
def test_a_name_that_the_source_loads_from_is_not_taken_for_a_typo(project, name, is_typo):
    project.declare("rules_closure")
    project.declare("rules_dock")
    project.calls.append('load("@rules_docker//:repositories.bzl", "repositories")')
    project.lab.write("other/BUILD", "")
    project.write(f'externals.{name}.path = "../other"')
    assert ("did you mean" in project.lab.cli("lock").err) == is_typo


def test_one_error_names_all_that_cannot_be_had_with_their_fixes(project, server, monkeypatch):
    good, regenerated = tar({"lib-1/word": ""}), tar({"lib-1/word": "again"})
    server.serve("/good.tgz", good)
    server.serve("/changed.tar.gz", regenerated)
    origin = Origin(
        sha256=C,
        filename="changed.tar.gz",
        trouble="new",
        replacement={"sha256": sha256(regenerated)},
        evidence="seen",
    )
    monkeypatch.setitem(origins(), C, origin)
    for name, hashed, file in [
        ("dead", A, "dead.tgz"),
        ("twin", A, "dead.tgz"),
        ("good", sha256(good), "good.tgz"),
        ("later", B, "later.tgz"),
        ("changed", C, "changed.tar.gz"),
    ]:
        project.declare(name, hashed, file)
    error = project.refusal(asking=["dead", "good"])
    assert (error.code, error.details["missing_externals"]) == ("fetch-failed", ["dead", "twin"])
    assert all(words in error.message for words in (A, B, C, "externals.dead.urls", "externals.later.urls"))
    assert "@good" not in error.message
    assert error.message.endswith("So far the build needs only @dead @twin.")
    assert len(server.asked_for("/dead.tgz")) == 1

    # The catalog's replacement is refused until the recipe has the very line that the error proposes.
    assert project.refusal(asking=["changed"]).code == "hash-mismatch"
    (line,) = [
        line.partition(": ")[2] for line in error.message.splitlines() if "externals.changed = " in line
    ]
    assert project.files(project.load(line, asking=["changed"])["changed"]) == {"lib-1/word": "again"}


def test_the_catalogs_mirrors_and_the_index_serve_the_declared_bytes_and_stay_out_of_the_lock(
    project, lab, server, pypi, monkeypatch
):
    moved, sdist = tar({"lib-1/word": "moved"}), tar({"lib-1/word": "sdist"})
    project.declare("moved", sha256(moved), "moved.tar.gz")
    project.declare("sdist", sha256(sdist), "lib-1.tar.gz")
    before = project.lock()
    server.serve("/simple/lib/", f'<a href="{server.serve("/files/lib-1.tar.gz", sdist)}">lib</a>'.encode())
    for data, place in [(moved, {"mirrors": (server.serve("/new.tgz", moved),)}), (sdist, {"pypi": "lib"})]:
        origin = Origin(sha256=sha256(data), filename="lib-1.tar.gz", evidence="seen", **place)
        monkeypatch.setitem(origins(), origin.sha256, origin)
    assert [project.files(file)["lib-1/word"] for file in project.load().values()] == ["moved", "sdist"]
    assert project.lock() == before


def test_bazels_downloads_are_listed_beside_a_missing_toolchain(project, lab, server):
    project.declare("lib")
    project.write(
        "[components.compiler]", f'url = "{server.serve("/cc.tgz", status(404))}"', f'sha256 = "{B}"'
    )
    lab.edit("recipes/demo.toml", "build =", 'needs = ["compiler"]\nbuild =')
    for command in ("realize", "fetch"):
        error = lab.cli(command, "--json", code=4).json["error"]
        assert error["code"] == "fetch-failed"
        assert all(words in error["message"] for words in (A, B, "externals.lib.urls"))


@pytest.mark.heavy
def test_a_real_bazel_builds_from_every_form_here_and_from_a_bundle(project, lab, server, tmp_path):
    exports = 'exports_files(["word"])'
    project.calls += [
        'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")',
        'load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")',
        f'git_repository(name = "cloned", remote = "{server.url("/cloned.git")}", tag = "v1")',
    ]
    declared = {
        "archive": (A, "a.zip"),
        "twin": (A, "a.zip"),
        "commit": (B, "b.tar.bz2"),
        "folder": (C, "c.tgz"),
    }
    for name, (hashed, file) in declared.items():
        project.declare(name, hashed, file)
        project.calls[-1] = f"{project.calls[-1][:-1]}, build_file_content = '{exports}')"
    sources = [f"@{name}//:word" for name in (*declared, "cloned")]
    lab.write(
        "src/BUILD", f'genrule(name = "a", srcs = {sources}, outs = ["words"], cmd = "cat $(SRCS) > $@")'
    )
    # Outside the project, so that the bundle has to move it.
    folder = lab.write(tmp_path / "folder/word", "folder ").parent
    project.write(
        f"externals.archive = {project.archive({'renamed/word': 'archive '})}",
        f'externals.commit = {{ git = "{commit(tmp_path / "one", {"word": "commit "})}", rev = "main" }}',
        f'externals.folder.path = "{folder}"',
        f'externals.cloned = {{ git = "{commit(tmp_path / "two", {"word": "cloned", "BUILD": exports})}", rev = "main" }}',
    )
    lab.edit("recipes/demo.toml", 'bazel.path = "../bazel"', 'bazel = "6.5"')
    lab.edit("recipes/demo.toml", 'outputs = "a"', 'outputs = "words"')
    assert (lab.realize().path("app") / "words").read_text() == "archive archive commit folder cloned"
    (folder / "word").write_text("edited ")
    expected = "archive archive commit edited cloned"
    assert (lab.realize("--offline").path("app") / "words").read_text() == expected

    lab.cli("bundle", tmp_path / "app.bundle")
    for name in ("one", "two", "folder"):
        remove_tree(tmp_path / name)
    (far := tmp_path / "far").mkdir()
    there = {"cwd": far, "variables": {"TFRECIPE_HOME": str(far / "store")}}
    spawn("import", tmp_path / "app.bundle", **there)
    again = spawn("realize", "--offline", "--locked", "--json", **there)
    assert (again.path("app") / "words").read_text() == expected
    remove_tree(far)
