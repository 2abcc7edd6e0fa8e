"""Inheritance, and the many ways in which people write one recipe."""

import base64
import os
import unicodedata

import pytest

import tfrecipe
from tests.support.archives import Link, tar, zip_of
from tests.support.lab import spawn

HASH = "ab" * 32
CLEAN = f"""\
[target]
compute_capabilities = ["3.7", "7.0"]
[components.cudnn]
version = "7.10"
urls = ["http://127.0.0.1/cudnn.tgz"]
sha256 = "{HASH}"
size = 1000
[components.tool]
needs = ["cudnn"]
build.run = '''
echo één "$deps/cudnn"
'''
"""


@pytest.mark.parametrize(
    "written",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace(HASH, HASH.upper()),
        CLEAN.replace(HASH, f"sha256:{HASH}"),
        CLEAN.replace(HASH, f"sha256-{base64.b64encode(bytes.fromhex(HASH)).decode()}"),
        CLEAN.replace('"7.10"', "7.10"),
        CLEAN.replace('"7.10"', '"v7.10"'),
        CLEAN.replace('["cudnn"]', '"cudnn"'),
        CLEAN.replace('urls = ["http://127.0.0.1/cudnn.tgz"]', 'url = "http://127.0.0.1/cudnn.tgz"'),
        CLEAN.replace("components.cudnn", "components.cuDNN").replace('["cudnn"]', '["cuDNN"]'),
        CLEAN.replace('["3.7", "7.0"]', '"7.0,3.7"'),
        CLEAN.replace('["3.7", "7.0"]', '[3.7, "sm_70"]'),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(HASH, f" SHA256: {HASH}"),
        CLEAN.replace(HASH, f"sha256-{base64.b64encode(bytes.fromhex(HASH)).decode().rstrip('=')}"),
        CLEAN.replace("http:", " HTTP:"),
        CLEAN.replace("size = 1000", 'size = "1000"'),
        CLEAN.replace('["3.7", "7.0"]', '["3.7,7.0"]'),
        CLEAN.replace('["3.7", "7.0"]', '"compute_37; SM70"'),
        CLEAN.replace('["cudnn"]', '"CUDNN, cuDNN"'),
        CLEAN.replace("cudnn]", "cuDNN]").replace("$deps/cudnn", "$deps/cuDNN"),
    ],
    ids=range(24),
)
def test_another_spelling_gives_the_same_lock(lab, written):
    lab.recipe(CLEAN, "clean")
    lab.recipe(written)
    lab.cli("lock")
    assert lab.lock_text() == lab.lock_text("clean")
    assert lab.locked("cudnn")["version"] == "7.10"


@pytest.mark.parametrize(
    "written", ["../my données", "..\\my données\\", unicodedata.normalize("NFD", "./../my données/")]
)
def test_a_path_is_found_however_it_is_spelt(lab, written):
    lab.write("my données/file", "x")
    lab.recipe(f"[components]\na.path = '{written}'")
    assert (lab.realize().path("a") / "file").read_text() == "x"
    assert lab.locked("a")["source"]["path"] == "../my données"


def test_no_locale_umask_time_zone_or_home_changes_the_result(lab):
    members = {"é/ü.txt": "x", "link": Link("é")}
    lab.write("my données/é.txt", "x")
    lab.write("é.tgz", tar(members))
    lab.write("é.zip", zip_of(members))
    lab.recipe(
        """
        as_of = 2018-06-01T23:30:00Z
        [components]
        a.path = "../my données"
        b.path = "../é.tgz"
        c.path = "../é.zip"
        d = { needs = "a", build.run = 'mkdir "$out/é"; ls -l "$deps/a/" > "$out/é/listing"' }
        """
    )

    def result(store, *prefix, **options):
        (lab.folder / "locks/demo.lock").unlink(missing_ok=True)
        outcome = spawn(
            "realize", "--json", prefix=["env", f"TFRECIPE_HOME={lab.store / store}", *prefix], **options
        )
        paths = [outcome.path(name) for name in "abcd"]
        files = [
            (str(path.relative_to(lab.store / store)), path.lstat().st_mode)
            for top in paths
            for path in top.rglob("*")
        ]
        return (
            lab.lock_text(),
            sorted(files),
            [(path.parent / "manifest.json").read_text() for path in paths[:3]],
        )

    odd = ["LC_ALL=C", "PYTHONUTF8=0", "PYTHONCOERCECLOCALE=0", "TZ=XXX-13"]
    assert result("odd", "env", "-u", "HOME", "-u", "XDG_CONFIG_HOME", *odd, umask=0o077) == result(
        "plain", umask=0o002
    )


@pytest.mark.parametrize("words", [["graph"], ["lock", "--json"], ["--help"]], ids=lambda words: words[0])
def test_a_reader_that_has_gone_ends_it_quietly(lab, words):
    lab.recipe("[components.a]")
    lab.cli("lock")
    reading, writing = os.pipe()
    os.close(reading)
    outcome = spawn(*words, prefix=["bash", "-c", f'exec "$@" >&{writing}', "-"], pass_fds=[writing])
    os.close(writing)
    assert outcome.err == ""


def test_tables_merge_other_values_replace_and_false_drops(lab):
    lab.write("shared/source/file", "x")
    lab.write(
        "shared/base.toml",
        """
        [components]
        a = { path = "source", needs = ["b", "c"], build = { run = "true", variables = { X = "1" } } }
        b = {}
        c = {}
        """,
    )
    lab.recipe(
        'extends = "../shared/base.toml"\n[components]\nc = false\na = { needs = ["b"], build.variables.Y = "2" }'
    )
    components = tfrecipe.load("demo").components
    assert list(components) == ["a", "b"]
    assert components["a"].needs == ("b",)
    assert components["a"].build.variables == {"X": "1", "Y": "2"}
    assert components["a"].path == lab.folder / "shared/source"


@pytest.mark.parametrize("change", ['cudnn = "8"', 'cudnn.url = "http://127.0.0.1/new.tgz"'])
def test_a_new_version_or_source_never_meets_the_old_hash(lab, change):
    lab.recipe(CLEAN, "base")
    lab.recipe(f'extends = "base"\n[components]\n{change}')
    assert tfrecipe.load("demo").components["cudnn"].sha256 is None


def test_a_recipe_can_extend_a_shipped_one_and_keeps_its_paths(lab):
    lab.recipe('extends = "tf2.15-cuda12.2-op"\n[target]\ncompute_capabilities = "8.6"')
    recipe = tfrecipe.load()
    assert recipe.target.compute_capabilities == ("8.6",)
    assert (recipe.components["op"].path / "axpy_kernel.cu").is_file()


def test_recipes_that_extend_each_other_are_refused(lab):
    lab.recipe('extends = "demo.toml"', "base")
    lab.recipe('extends = "base.toml"')
    assert "demo.toml -> base.toml -> demo.toml" in lab.cli("lock", "demo", code=2, error="bad-recipe").err


def test_a_requirements_file_is_read_as_pip_reads_it(lab):
    lab.write("more.txt", "six  # a comment\r\n".encode("utf-16"))
    lab.write("requirements.txt", f"-r more.txt\n\nnumpy==1.26.4 \\\n    --hash=sha256:{HASH}\n")
    lab.recipe('[components]\nlibs.requirements = "../requirements.txt"')
    assert tfrecipe.load().components["libs"].pypi == ("six", "numpy==1.26.4")
    lab.write("more.txt", "six\n--unheard-of\n")
    assert "more.txt:2:" in lab.cli("lock", code=2, error="bad-recipe").err
