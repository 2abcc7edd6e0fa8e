"""Which files of a folder are its source: `exclude`, and the project's own logs, locks and outputs."""

import shlex
import subprocess
import tarfile

import pytest

from tests.support.archives import tar
from tests.support.lab import REPOSITORY, TFRECIPE
from tests.support.registries import wheel
from tfrecipe.digest import hash_tree
from tfrecipe.errors import InputError
from tfrecipe.sources import path as path_source
from tfrecipe.sources.exclude import Exclusions

OWN_SOURCE = '[components.a]\npath = ".."\nbuild.run = "ls -A > $out/seen"'


@pytest.mark.parametrize(
    ("patterns", "excluded", "kept"),
    [
        (["./key"], ["key"], ["a/key"]),
        (["/key"], ["key"], ["a/key"]),
        (["key"], ["key", "a/key"], ["monkey"]),
        (["**/*.ckpt"], ["x.ckpt", "a/b/x.ckpt"], ["x.ckpt2"]),
        (["a/**/key"], ["a/key", "a/b/c/key"], ["b/key", "a/monkey"]),
        (["a/*.h5"], ["a/x.h5", "a/b/x.h5"], ["x.h5"]),
        (["data/"], ["data", "a/data"], ["database"]),
        (["a//./b/"], ["a/b"], ["c/a/b"]),
        (["a\\key "], ["a/key"], ["key"]),
        (["*.{h5, pt}"], ["x.h5", "a/x.pt"], ["x.py"]),
        (["run[1].csv"], ["run[1].csv", "run1.csv"], ["run2.csv"]),
        (["x[^a]"], ["xb"], ["xc/y"]),
        (["cl\u00e9"], ["cle\u0301"], ["cle"]),
        (["*.env", "!public.env"], ["a.env"], ["public.env"]),
        ([""], [], ["a"]),
    ],
)
def test_patterns(patterns, excluded, kept):
    exclusions = Exclusions(patterns)
    assert [name for name in (*excluded, *kept) if exclusions.verdict(name)] == excluded


def test_a_pattern_cannot_multiply_without_bound():
    with pytest.raises(InputError):
        Exclusions(["{a,b}" * 40])


def test_an_excluded_secret_reaches_no_store_and_no_bundle(lab, tmp_path):
    for name in (".env", "top.pem", "conf/db.yml"):
        lab.write(f"src/{name}", "hunter2")
    lab.write("src/conf/kept", "x")
    lab.recipe('[components.a]\npath = "../src"\nexclude = ["./.env", "**/*.pem", "conf/**/*.{yml,yaml}"]')
    assert "warning" not in lab.realize().err
    lab.cli("bundle", bundle := tmp_path / "b.bundle")
    files = [bundle, *filter(lambda path: path.is_file(), lab.store.rglob("*"))]
    assert not [file for file in files if b"hunter2" in file.read_bytes()]
    with tarfile.open(bundle) as archive:
        assert any(name.endswith("conf/kept") for name in archive.getnames())


@pytest.mark.parametrize("pattern", ["src/key", "../src/key", "{top}/src/key", "~/src/k*"])
def test_a_pattern_written_from_another_folder_is_refused(lab, monkeypatch, pattern):
    monkeypatch.setenv("HOME", str(lab.folder))
    lab.write("src/key", "x")
    lab.recipe(f'[components.a]\npath = "../src"\nexclude = ["{pattern.format(top=lab.folder)}"]')
    assert lab.realize(code=2).json["error"]["code"] == "bad-recipe"
    assert not lab.stored("entries")


def test_a_pattern_that_matches_nothing_is_reported(lab):
    lab.write("src/key", "x")
    lab.recipe('[components.a]\npath = "../src"\nexclude = ["KEY", ".git"]')
    for flags in ((), ("--locked",)):
        (warning,) = [line for line in lab.realize(*flags).err.splitlines() if line.startswith("warning")]
        assert "KEY" in warning


def test_exclude_beside_an_archive_is_refused(lab):
    lab.write("a.tgz", tar({"top/key": "x"}))
    lab.recipe('[components.a]\npath = "../a.tgz"\nexclude = ["key"]')
    assert lab.realize(code=2).json["error"]["code"] == "bad-recipe"


@pytest.mark.parametrize("redirection", ["> one.txt 2>&1", "2>&1 | cat | tee -a one.txt | cat > two.txt"])
def test_a_log_in_the_project_is_no_part_of_it(lab, monkeypatch, redirection):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    lab.write("code", "x")
    lab.recipe(OWN_SOURCE)
    subprocess.run(
        ["bash", "-eo", "pipefail", "-c", f"{shlex.join(TFRECIPE)} realize {redirection}"], check=True
    )
    lab.write("slurm-7_1.out", "another job's")
    again = lab.realize("--locked")
    assert not again.built
    assert (again.path("a") / "seen").read_text() == "code\n"


def test_outputs_in_the_project_are_no_part_of_it(lab):
    lab.write("code", "x")
    lab.recipe(OWN_SOURCE)
    lab.realize()
    lab.cli("bundle", "all.bundle")
    lab.cli("export", "--format", "profile.d", "--output", "env.sh")
    lab.cli("lock", "--check")
    lab.edit(".tfrecipe-outputs", "./env.sh\n", "")
    lab.cli("lock", "--check", code=1)


def test_copied_wheels_and_a_cache_in_the_project_are_no_part_of_it(lab, tmp_path):
    lab.write("vendor/a-1-py3-none-any.whl", wheel("a", "1"))
    lab.recipe('[components.a]\npath = ".."\nbuild.run = "cp vendor/*.whl $out"')
    lab.realize("--out", "wheels")
    lab.cli("cache", "keygen", key := tmp_path / "key")
    lab.cli("cache", "push", "--to", "shared", "--key", key, "--unsandboxed")
    assert any((lab.folder / "wheels").iterdir())
    assert any((lab.folder / "shared").iterdir())
    lab.cli("lock", "--check")


def test_two_locks_beside_their_recipes_do_not_outdate_each_other(lab):
    lab.write("Cargo.lock", "# of another tool\n")
    recipes = [lab.write(f"{name}.toml", '[components.a]\npath = "."') for name in "xy"]
    for recipe in recipes:
        lab.cli("lock", recipe)
    for recipe in recipes:
        lab.cli("lock", "--check", recipe)
    assert (lab.realize(recipes[0]).path("a") / "Cargo.lock").exists()


def test_a_lock_whose_hash_covers_a_job_log_stays_fresh(lab):
    log = lab.write("src/slurm-1.out", "old")
    lab.recipe('[components.a]\npath = "../src"')
    lab.cli("lock")
    lab.edit("locks/demo.lock", lab.locked("a")["source"]["tree"], hash_tree(log.parent, [log.name]))
    assert (lab.realize("--locked").path("a") / log.name).exists()


def test_a_file_that_keeps_changing_is_named(lab, monkeypatch):
    lab.write("src/code", "x")
    lab.recipe('[components.a]\npath = "../src"')
    list_names = path_source.pinned_names

    def after_a_write(*arguments):
        lab.write("src/training.csv", "epoch 1")
        return list_names(*arguments)

    monkeypatch.setattr(path_source, "pinned_names", after_a_write)
    error = lab.realize(code=4).json["error"]
    assert error["code"] == "hash-mismatch"
    assert "training.csv" in error["message"]


def test_links_that_leave_a_folder_are_reported(lab):
    source = lab.write("src/deep/file", "x").parents[1]
    outward = {
        "up": "../common.h",
        "back": "../src/deep/file",
        "abs": source / "deep",
        "via": "deep/top/../x",
    }
    for name, target in {**outward, "inner": "deep/file", "deep/top": ".."}.items():
        (source / name).symlink_to(target)
    lab.recipe('[components.a]\npath = "../src"')
    warning = lab.cli("lock").err
    assert {name for name in (*outward, "inner", "deep/top") if f"{name} -> " in warning} == set(outward)


@pytest.mark.parametrize(
    ("before", "added"),
    [(b"# Ours too\n./plot.png\n\n", b"./env.sh\n"), (b"./plot.png\r\n# The end", b"\r\n./env.sh\r\n")],
)
def test_the_record_of_outputs_keeps_what_the_user_wrote(lab, before, added):
    lab.write("code", "x")
    record = lab.write(".tfrecipe-outputs", before)
    lab.recipe(OWN_SOURCE)
    lab.realize()
    lab.cli("export", "--format", "profile.d", "--output", "env.sh")
    assert record.read_bytes() == before + added
