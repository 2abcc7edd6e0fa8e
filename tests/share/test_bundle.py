import io
import json
import os
import random
import shutil
import subprocess
import tarfile
from pathlib import Path

import attrs
import pytest

from tests.support.archives import sha256
from tests.support.lab import HOST_PYTHON, REPOSITORY, TFRECIPE
from tfrecipe.reporter import Task
from tfrecipe.share.bundle import Index, write_bundle
from tfrecipe.share.project_files import Link
from tfrecipe.share.signing import Statement

PATCH = "--- a/file\n+++ b/file\n@@ -1 +1 @@\n-old\n+new\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "demo.bundle"


@pytest.fixture(autouse=True)
def _helper_at_hand(helper_downloads, monkeypatch):
    monkeypatch.setenv("TFRECIPE_HASH_MIRRORS", str(helper_downloads))


def names(outcome):
    return {
        name: Path(found["path"]).parent.name
        for name, found in outcome.json["components"].items()
        if found["path"]
    }


def git_repository(folder):
    folder.mkdir()
    (folder / "tracked").write_text("from git")
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "one"]):
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b", *words], cwd=folder, check=True)
    return folder


def test_every_kind_of_input_travels_also_from_outside_the_project(
    lab, pypi, file, elsewhere, tmp_path, monkeypatch
):
    pypi.wheel("tiny", "1.0")
    pypi.sdist("slow", "2.0")
    lab.write("../site/source/file", "old\n").with_name("link").symlink_to("file")
    lab.write("../site/source/run", "true").chmod(0o755)
    lab.write("../site/fix.patch", PATCH)
    lab.write(
        "../site/base.toml", '[components]\nfolder = { path = "source", patches = ["fix.patch"] } # kept'
    )
    lab.write("more.txt", "slow")
    lab.write("requirements.txt", "tiny\n-r more.txt")
    lab.recipe(f"""
        extends = "../../site/base"
        [components]
        {HOST_PYTHON}
        libs.requirements = "../requirements.txt"
        single.path = "{lab.write("../site/é data.txt", "data")}"
        checkout = {{ git = "{git_repository(tmp_path / "site/repository")}", rev = "main" }}
    """)
    first = lab.realize()
    lab.cli("bundle", file)
    shutil.rmtree(tmp_path / "site")
    monkeypatch.delenv("TFRECIPE_HASH_MIRRORS")
    elsewhere(folder=True)
    assert "realize --offline recipes/demo.toml" in lab.cli("import", file).out
    second = lab.realize("--offline", "--locked")
    assert names(second) == names(first)
    assert (second.path("folder") / "link").read_text() == "new\n"
    assert "# kept" in next(Path("outside").glob("*/base.toml")).read_text()


def test_the_bytes_depend_on_nothing_but_the_content(lab, chain, file, elsewhere):
    lab.cli("bundle", file)
    elsewhere(folder=True)
    lab.cli("import", file)
    assert Path("recipes/demo.toml").read_bytes() == (lab.folder / "recipes/demo.toml").read_bytes()
    assert Path("locks/demo.lock").read_text() == lab.lock_text()
    variables = os.environ | {"PYTHONPATH": str(REPOSITORY), "TZ": "Asia/Tokyo", "TFRECIPE_OFFLINE": "1"}
    piped = subprocess.run(
        [*TFRECIPE, "bundle", "demo", "-"], stdout=subprocess.PIPE, umask=0o077, env=variables
    )
    assert piped.stdout == file.read_bytes()
    assert b"project/recipes/demo.toml" in subprocess.check_output(["tar", "tf", file])


def test_the_sandbox_helper_is_in_it(lab, chain, file, helper_downloads):
    lab.cli("bundle", file)
    with tarfile.open(file) as tar:
        assert {f"downloads/{one.name}" for one in helper_downloads.iterdir()} < set(tar.getnames())


def test_any_flipped_or_missing_byte_is_refused_before_anything_is_written(lab, file, elsewhere):
    lab.recipe('[components]\ndata.path = "../data"')
    lab.write("data", "some data")
    lab.cli("bundle", file)
    sound, home = file.read_bytes(), elsewhere(folder=True)
    for at in [0, len(sound) - 1, len(sound) - 2048, *random.Random(7).sample(range(len(sound)), 60)]:
        file.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        lab.cli("import", file, code=4, error="hash-mismatch")
    file.write_bytes(sound[:-600])
    lab.cli("import", file, code=4)
    assert (os.listdir(), list(home.glob("downloads/*"))) == ([], [])


@pytest.mark.usefixtures("_sandboxed")
@pytest.mark.parametrize(
    ("signed", "words", "status"),
    [(True, [], "reused"), (False, [], "built"), (False, ["--trust"], "reused")],
)
def test_built_outputs_need_a_signature_or_trust(
    lab, chain, key, file, elsewhere, monkeypatch, signed, words, status
):
    lab.realize()
    if not signed:
        monkeypatch.delenv("TFRECIPE_SIGNING_KEY")
    assert lab.cli("bundle", "--outputs", "--json", file).json["outputs"] == ["result", "tool"]
    elsewhere(folder=True)
    assert ("not signed" in lab.cli("import", file, *words).err) == (status == "built")
    assert lab.realize("--offline").statuses["result"] == status


def test_restricted_files_need_the_flag(lab, server, file, elsewhere):
    lab.write("licensed/file", "local secret sauce")
    lab.recipe(f"""
        [components]
        gated = {{ url = "{server.serve("/gated", b"gated bytes")}", sha256 = "{sha256(b"gated bytes")}", manual = "log in" }}
        local = {{ path = "../licensed", restricted = true }}
    """)
    assert lab.cli("bundle", file, "--json").json["withheld"] == ["gated", "the source of local"]
    assert b"gated bytes" not in file.read_bytes()
    assert b"secret sauce" not in file.read_bytes()
    assert lab.cli("bundle", file, "--json", "--restricted").json["restricted"] == [
        "gated",
        "the source of local",
    ]
    elsewhere(folder=True)
    assert "forbid passing them on" in lab.cli("import", file).err
    assert lab.realize("--offline").built == {"gated", "local"}


def test_nothing_of_the_users_is_overwritten(lab, chain, file):
    lab.cli("bundle", "recipes/demo.toml", code=2, error="exists")
    lab.cli("bundle", file)
    lab.cli("import", file)
    lab.edit("recipes/demo.toml", "source", "edited")
    assert "recipes/demo.toml" in lab.cli("import", file, code=2, error="exists").err
    assert "edited" in (lab.folder / "recipes/demo.toml").read_text()
    lab.cli("import", file, "--force")
    assert "edited" not in (lab.folder / "recipes/demo.toml").read_text()


def test_a_password_inside_a_source_stops_the_bundle(lab, file):
    lab.recipe('[components]\nall.path = ".."')
    lab.write("tfrecipe.toml", 'pypi_url = "http://me:hunter2@127.0.0.1/"')
    assert "hunter2" not in lab.cli("bundle", file, code=2, error="secret").err
    assert not file.exists()


def forged(file, members, **facts):
    with file.open("wb") as output:
        index = attrs.evolve(Index(format=1, recipe="demo.toml", downloads={}), **facts)
        write_bundle(index, members, output, Task())


def tree_archive():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
        tar.addfile(tarfile.TarInfo("top/file"))
    return data.getvalue()


def statement(**facts):
    archive = tree_archive()
    return Statement(
        **{"key": "0" * 32, "name": "tree", "sha256": sha256(archive), "size": 0, "record": {}} | facts
    )


FORGERIES = {
    "dots": ({"project/../../escaped": b"x"}, {}),
    "link": ({"project/a": Link(".."), "project/a/escaped": b"x"}, {}),
    "download": ({f"downloads/{'0' * 64}": b"x"}, {"downloads": {"0" * 64: "x"}}),
    "download's name": ({}, {"downloads": {"../../escaped": "x"}}),
    "output as a tree": ({f"results/{statement().sha256}": tree_archive()}, {"trees": (statement(),)}),
    "entry's name": ({}, {"outputs": (statement(name="/../../../escaped"),)}),
}


@pytest.mark.parametrize("kind", FORGERIES)
def test_a_forged_bundle_is_refused(lab, file, tmp_path, kind):
    forged(file, FORGERIES[kind][0], **FORGERIES[kind][1])
    lab.cli("import", "--trust", file, code=4)
    assert (list(tmp_path.rglob("escaped")), lab.stored("downloads", "entries")) == ([], [])


def test_a_link_from_one_bundle_leads_no_other_out(lab, file, tmp_path):
    forged(file, {"project/a": Link("..")})
    lab.cli("import", file)
    forged(file, {"project/a/escaped": b"x"})
    lab.cli("import", file, code=4)
    assert not (tmp_path / "escaped").exists()


def test_a_newer_format_is_refused(lab, file):
    forged(file, {"project/new": b""}, format=2)
    assert json.loads(lab.cli("import", "--json", file, code=2).out)["error"]["code"] == "newer-format"
    assert os.listdir() == []
