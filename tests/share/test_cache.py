import json
import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.lab import spawn
from tests.support.server import Server, status

pytestmark = pytest.mark.usefixtures("_sandboxed")


@pytest.fixture
def cache(lab, chain, key, tmp_path, monkeypatch):
    """A folder that the chain has been pushed to."""
    first = lab.realize()
    lab.cli("cache", "push", "--to", tmp_path / "cache")
    monkeypatch.setenv("TFRECIPE_CACHES", str(tmp_path / "cache"))
    lab.result = first.path("result").parent
    lab.listing = tmp_path / "cache/entries" / f"{lab.result.name[:32]}.json"
    return tmp_path / "cache"


def edit_listing(lab, change):
    listing = json.loads(lab.listing.read_text())
    change(listing["statements"][0])
    lab.listing.write_text(json.dumps(listing))


def test_a_trusted_result_is_taken_and_its_needs_are_skipped(lab, cache, key, elsewhere, server):
    home, asked = elsewhere(), len(server.requests)
    assert "Would take result from a cache" in lab.cli("realize", "--dry-run").out
    outcome = lab.realize("--offline")
    assert outcome.statuses == {"kit": "skipped", "tool": "skipped", "result": "substituted"}
    entry = outcome.path("result").parent
    assert json.loads((entry / "manifest.json").read_text()) == json.loads(
        (lab.result / "manifest.json").read_text()
    )
    assert (entry / "out/text").stat().st_mtime == (lab.result / "out/text").stat().st_mtime
    assert json.loads((entry / "record.json").read_text())["substituted"]["signer"] == key
    assert (len(server.requests), list(home.glob("downloads/*"))) == (asked, [])
    assert lab.realize().statuses["result"] == "reused"


def test_an_isolated_result_serves_a_machine_without_a_sandbox(lab, cache, elsewhere, monkeypatch):
    elsewhere()
    monkeypatch.setenv("TFRECIPE_SANDBOX", "off")
    assert lab.realize().statuses["result"] == "substituted"
    monkeypatch.delenv("TFRECIPE_CACHES")
    assert lab.realize().built == set()


def flip_archive(lab, cache):
    archive = cache / "results" / json.loads(lab.listing.read_text())["statements"][0]["sha256"]
    data = bytearray(archive.read_bytes())
    data[len(data) // 2] ^= 1
    archive.write_bytes(data)


def swap_entries(lab, cache):
    other = next(file for file in cache.glob("entries/*") if file != lab.listing)
    lab.listing.write_bytes(other.read_bytes())


FAULTS = {
    "not the pinned one": flip_archive,
    "signature does not fit": lambda lab, _: edit_listing(
        lab, lambda s: s["record"].update(isolation="image")
    ),
    "not signed": lambda lab, _: edit_listing(lab, lambda s: s.pop("signature")),
    "another build's": swap_entries,
    "cannot be read": lambda lab, _: lab.listing.write_text("<html>"),
    "has format 2": lambda lab, _: lab.listing.write_text('{"format": 2}'),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_bad_entry_is_refused_and_built_here(lab, cache, elsewhere, reason):
    FAULTS[reason](lab, cache)
    elsewhere()
    outcome = lab.realize()
    assert outcome.statuses == {"kit": "skipped", "tool": "substituted", "result": "built"}
    assert "warning: refused result from the cache" in outcome.err
    assert reason in outcome.err


def test_another_key_is_refused_but_downloads_still_come(lab, cache, elsewhere, tmp_path, monkeypatch):
    monkeypatch.setenv("TFRECIPE_TRUSTED_KEYS", lab.cli("cache", "keygen", tmp_path / "other").out)
    elsewhere()
    outcome = lab.realize("--offline")
    assert outcome.built == {"kit", "tool", "result"}
    assert "not among `trusted_keys`" in outcome.err


def test_two_signers_share_a_cache(lab, cache, key, tmp_path):
    other = lab.cli("cache", "keygen", tmp_path / "other", "--json").json["public_key"]
    lab.cli("cache", "push", "--key", tmp_path / "other")
    assert {one["signer"] for one in json.loads(lab.listing.read_text())["statements"]} == {key, other}


def test_a_second_push_sends_nothing_and_force_mends(lab, cache, elsewhere):
    flip_archive(lab, cache)
    assert lab.cli("cache", "push", "--json").json["pushed"] == []
    lab.cli("cache", "push", "--force")
    elsewhere()
    assert lab.realize().statuses["result"] == "substituted"


def test_concurrent_pushes_leave_a_sound_cache(cache, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: spawn("cache", "push", "--force", "--to", tmp_path / "busy"), range(4)))
    assert subprocess.run(["diff", "-r", cache, tmp_path / "busy"]).returncode == 0


def test_a_damaged_result_is_not_signed(lab, cache):
    (file := lab.result / "out/text").chmod(0o644)
    file.write_text("changed")
    assert "verify --repair" in lab.cli("cache", "push", "--force", code=1, error="damaged-store").err


def test_a_silent_cache_is_asked_once(lab, chain, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("TFRECIPE_CACHES", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("TFRECIPE_TIMEOUT", "1")
        outcome = lab.realize()
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert ("result" in outcome.built, outcome.err.count("going on without")) == (True, 1)


def test_an_unsandboxed_result_is_pushed_only_on_request(lab, chain, key, tmp_path, monkeypatch):
    monkeypatch.setenv("TFRECIPE_SANDBOX", "off")
    lab.realize()
    words = ("cache", "push", "--json", "--no-downloads", "--to", tmp_path / "cache")
    assert lab.cli(*words).json["pushed"] == []
    assert lab.cli(*words, "--unsandboxed").json["pushed"] == ["tool", "result"]


def test_a_restricted_file_is_pushed_only_on_request(lab, chain, key, tmp_path):
    lab.edit("recipes/demo.toml", "sha256", 'manual = "log in", sha256')
    lab.edit("recipes/demo.toml", "tool = {", "tool = { restricted = true,")
    lab.realize()
    words = ("cache", "push", "--json", "--to", tmp_path / "cache")
    assert lab.cli(*words).json["withheld"] == ["kit.tar.gz", "tool"]
    assert not (tmp_path / "cache/downloads" / lab.locked("kit")["source"]["sha256"]).exists()
    assert sorted(lab.cli(*words, "--restricted").json["pushed"]) == ["kit.tar.gz", "tool"]


def test_a_project_cannot_add_a_trusted_key(lab, chain, key):
    lab.write("tfrecipe.toml", f'trusted_keys = ["{key}"]')
    assert "trusted_keys" in lab.realize(code=2, error="bad-config").err


def test_a_key_is_private_and_never_overwritten(lab, key, tmp_path):
    assert stat.S_IMODE((tmp_path / "secret").stat().st_mode) == 0o600
    lab.cli("cache", "keygen", tmp_path / "secret", code=2, error="exists")
    assert (tmp_path / "secret.pub").read_text() == f"{key}\n"


def test_a_caches_password_goes_nowhere_else(lab, cache, elsewhere, server, monkeypatch):
    with Server("127.0.0.2") as bucket:
        for file in cache.glob("*/*"):
            path = f"/{file.relative_to(cache)}"
            server.serve(path, status(302, Location=bucket.serve(path, file.read_bytes())))
        monkeypatch.setenv("TFRECIPE_CACHES", server.url("/").replace("//", "//me:hunter2@"))
        home = elsewhere()
        outcome = lab.realize()
        refusal = lab.cli("cache", "push", "--force", code=4)
    assert outcome.statuses["result"] == "substituted"
    assert server.requests[-1][1]["Authorization"]
    assert [headers["Authorization"] for _, headers in bucket.requests] == [None] * len(bucket.requests)
    assert "hunter2" not in outcome.out + outcome.err + refusal.err
    assert subprocess.run(["grep", "-rq", "hunter2", home, lab.folder]).returncode == 1
