import os
import subprocess

import pytest

from tfrecipe.files import remove_tree


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "-b", "main")

    def git(self, *words):
        settings = ["-c", "user.name=t", "-c", "user.email=t@localhost", "-c", "protocol.file.allow=always"]
        return subprocess.check_output(["git", *settings, *words], cwd=self.folder, text=True).strip()

    def commit(self, text):
        (self.folder / "file").write_text(text)
        self.git("add", "-A")
        self.git("commit", "-m", text)
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def upstream(lab):
    return Repository(lab.folder / "upstream")


def pin(lab, rev, more=""):
    lab.recipe(f'[components.code]\ngit = "../upstream"\nrev = "{rev}"\n{more}')


@pytest.mark.parametrize("rev", ["{two}", "{two:.8}", "v2", "main~", "{three}~", "{three:.8}~1", "v2^0"])
def test_a_revision_is_locked_to_its_full_id(lab, upstream, rev):
    upstream.commit("one")
    two = upstream.commit("two")
    upstream.git("tag", "-a", "v2", "-m", "v2")
    pin(lab, rev.format(two=two, three=upstream.commit("three")))
    assert (lab.realize().path("code") / "file").read_text() == "two"
    assert lab.locked("code")["source"]["commit"] == two


def test_a_branch_stays_pinned_in_a_new_store_until_it_is_upgraded(lab, upstream):
    upstream.commit("one")
    pin(lab, "main")
    lab.cli("lock")
    upstream.commit("two")
    remove_tree(lab.store)
    assert (lab.realize().path("code") / "file").read_text() == "one"
    lab.cli("lock", "--upgrade")
    assert (lab.realize().path("code") / "file").read_text() == "two"


def test_files_come_as_committed_whatever_the_attributes_say(lab, upstream):
    (upstream.folder / ".gitattributes").write_text("file export-ignore eol=crlf\n")
    (upstream.folder / "link").symlink_to("file")
    (upstream.folder / "tool").touch(0o755)
    pin(lab, upstream.commit("one\n"))
    tree = lab.realize().path("code")
    assert (tree / "link").read_bytes() == b"one\n"
    assert os.access(tree / "tool", os.X_OK)
    assert not (tree / ".git").exists()


def test_submodules_come_when_asked_for(lab, upstream):
    Repository(lab.folder / "inner").commit("inner")
    upstream.git("submodule", "add", "../inner", "third party")
    pin(lab, upstream.commit("one"), "submodules = true")
    assert (lab.realize().path("code") / "third party/file").read_text() == "inner"


def test_another_tree_than_the_locked_one_is_refused(lab, upstream):
    pin(lab, upstream.commit("one"))
    lab.cli("lock")
    lab.edit("locks/demo.lock", lab.locked("code")["source"]["tree"], "0" * 64)
    assert lab.realize(code=4).json["error"]["code"] == "hash-mismatch"


def test_an_unknown_revision_is_named(lab, upstream):
    upstream.commit("one")
    pin(lab, "v9")
    assert "'v9'" in lab.cli("lock", "--allow-pending", code=4, error="no-revision").err


@pytest.mark.parametrize("rev", ["20240116", "deadbeef", "20240116~0"])
def test_a_tag_that_looks_like_a_commit_id_is_read_again_in_another_repository(lab, rev):
    for name in ("upstream", "fork"):
        (repository := Repository(lab.folder / name)).commit(name)
        repository.git("tag", rev.removesuffix("~0"))
        lab.recipe(f'[components.code]\ngit = "../{name}"\nrev = "{rev}"')
        assert (lab.realize().path("code") / "file").read_text() == name


def test_a_short_commit_id_stays_pinned_when_the_repository_moves(lab, upstream):
    pin(lab, upstream.commit("one")[:8])
    lab.cli("lock")
    lab.edit("recipes/demo.toml", "../upstream", "../not-mounted")
    assert (lab.realize().path("code") / "file").read_text() == "one"
