import hashlib
import socket
import subprocess

import pytest

from tests.support.lab import HOST_PYTHON
from tests.support.server import status
from tfrecipe.config import load_settings
from tfrecipe.net.pip_config import pip_index

DATA = b"the pinned bytes\n"
SHA256 = hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def upstream(lab, server):
    url = server.url("/upstream/data.txt")
    lab.recipe(f'[components]\ndata = {{ url = "{url}", sha256 = "{SHA256}" }}')
    return url


def content(outcome):
    return (outcome.path("data") / "data.txt").read_bytes()


@pytest.mark.parametrize("kind", ["server", "folder"])
def test_a_rewritten_url_changes_neither_lock_nor_key(lab, server, upstream, kind, tmp_path, monkeypatch):
    server.serve("/upstream/data.txt", DATA)
    plain, locked = lab.realize(), lab.lock_text()
    server.serve("/upstream/data.txt", status(404))
    server.serve("/site/data.txt", DATA)
    mirror = (
        server.url("/site/") if kind == "server" else lab.write("site/data.txt", DATA).parent.as_uri() + "/"
    )
    lab.write("tfrecipe.toml", f'[rewrite]\n"{server.url("/upstream/")}" = "{mirror}"')
    (lab.folder / "locks/demo.lock").unlink()
    monkeypatch.setenv("TFRECIPE_HOME", str(tmp_path / "second"))
    mirrored = lab.realize()
    assert (content(mirrored), lab.lock_text()) == (DATA, locked)
    assert mirrored.path("data").parent.name == plain.path("data").parent.name


def test_the_longest_prefix_wins_and_nothing_is_rewritten_twice(lab):
    lab.write(
        "tfrecipe.toml",
        '[rewrite]\n"https://a.example/" = "https://a.example/proxy/"\n"https://a.example/x/" = "https://b.example/"',
    )
    rewritten = load_settings(lab.folder).rewritten
    assert rewritten("https://a.example/x/1") == "https://b.example/1"
    assert rewritten(rewritten("https://a.example/y")) == "https://a.example/proxy/y"
    assert rewritten("https://c.example/y") == "https://c.example/y"


def test_a_git_url_is_rewritten(lab, server, monkeypatch):
    repository = lab.write("clone/file", "text").parent
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "one"]):
        subprocess.run(
            ["git", "-c", "user.name=a", "-c", "user.email=a@b", *words], cwd=repository, check=True
        )
    monkeypatch.setenv("TFRECIPE_REWRITE", f"{server.url('/')}={lab.folder.as_uri()}/")
    lab.recipe(f'[components]\nsource = {{ git = "{server.url("/clone")}", rev = "main" }}')
    assert (lab.realize().path("source") / "file").read_text() == "text"
    assert lab.locked("source")["source"]["url"] == server.url("/clone")


def test_a_by_hash_mirror_is_tried_first(lab, server, upstream, monkeypatch):
    server.serve(f"/by-hash/{SHA256}", DATA)
    monkeypatch.setenv("TFRECIPE_HASH_MIRRORS", f"{server.url('/empty')} {server.url('/by-hash')}")
    outcome = lab.realize()
    assert (content(outcome), server.asked_for("/upstream/data.txt")) == (DATA, [])
    assert "warning" not in outcome.err


def test_a_by_hash_folder_serves_offline_even_a_file_behind_a_login(lab, upstream):
    lab.edit("recipes/demo.toml", "sha256", 'manual = "log in", sha256')
    lab.write(f"shelf/{SHA256}", DATA)
    lab.write("tfrecipe.toml", 'hash_mirrors = "shelf"')
    assert content(lab.realize("--offline")) == DATA


def test_wrong_bytes_on_a_by_hash_mirror_are_passed_over(lab, server, upstream, monkeypatch):
    server.serve(f"/by-hash/{SHA256}", b"other")
    server.serve("/upstream/data.txt", DATA)
    monkeypatch.setenv("TFRECIPE_HASH_MIRRORS", server.url("/by-hash"))
    outcome = lab.realize()
    assert content(outcome) == DATA
    assert "not the pinned one" in outcome.err


def test_a_dead_mirror_is_warned_of_once_without_its_password(lab, server, monkeypatch):
    files = {f"f{n}": b"%d" % n for n in range(5)}
    rows = [
        f'{name} = {{ url = "{server.serve(f"/{name}", data)}", sha256 = "{hashlib.sha256(data).hexdigest()}" }}'
        for name, data in files.items()
    ]
    lab.recipe("\n".join(["[components]", *rows]))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TFRECIPE_HASH_MIRRORS", f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}")
        outcome = lab.realize()
    assert (outcome.built, outcome.err.count("going on without")) == (set(files), 1)
    assert "hunter2" not in outcome.err


def test_pips_index_is_used_unless_one_is_set(lab, pypi, server, monkeypatch):
    pypi.wheel("tiny", "1.0")
    monkeypatch.delenv("TFRECIPE_PYPI_URL")
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    monkeypatch.setenv(
        "PIP_CONFIG_FILE", str(lab.write("pip.conf", f"[global]\nindex-url = {server.url('/simple')}"))
    )
    lab.recipe(f'[components]\n{HOST_PYTHON}\nlibs.pypi = ["tiny"]')
    assert "libs" in lab.realize().built
    assert "127.0.0.1" not in lab.lock_text()
    monkeypatch.setenv("PIP_INDEX_URL", server.url("/other"))
    assert pip_index() == server.url("/other/")
