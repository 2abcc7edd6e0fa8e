"""The ways in which a server gives something other than the pinned file."""

import gzip
import random
import subprocess
import threading

import pytest

from tests.support.archives import Link, Program, sha256, tar, zip_of
from tests.support.server import cut_short, status
from tfrecipe import limits
from tfrecipe.archive.compression import zstd

CONTENT = random.Random(0).randbytes(100_000)
DATA = tar({"top/file": CONTENT})
PAGES = [
    b"<!DOCTYPE html><p>Log in",
    b'\xef\xbb\xbf\n<?xml version="1.0"?>\n<!-- portal -->\n<HTML lang="en">',
    b'<meta http-equiv="refresh" content="0; url=/login">',
]
PATCH = b"diff --git a/file b/file\nindex 5626abf..f719efd 100644\n--- a/file\n+++ b/file\n@@ -1 +1 @@\n-one\n+two\n"


@pytest.fixture
def get(lab, server, monkeypatch):
    """Realize a file that the server answers for in these ways, in turn."""
    monkeypatch.setenv("TFRECIPE_RETRIES", "0")

    def get(*answers, pinned=DATA, name="a.tgz", more="", code=0, error=None):
        pin = f'sha256 = "{sha256(pinned)}"' if pinned else ""
        lab.recipe(f'[components.data]\nurl = "{server.serve(f"/{name}", *answers)}"\n{pin}\n{more}')
        outcome = lab.realize(code=code, error=error)
        assert code or (outcome.path("data") / "file").read_bytes() == CONTENT
        return outcome

    return get


def unmeasured(chunks, code=200, pause=0, **headers):
    """A body that only the end of the connection ends."""

    def answer(request):
        request.send_response(code)
        for header in headers.items():
            request.send_header(*header)
        request.end_headers()
        for chunk in chunks():
            request.wfile.write(chunk)
            threading.Event().wait(pause)

    return answer


def forever():
    return iter(lambda: bytes(1 << 16), None)


@pytest.mark.parametrize("hashed", [True, False], ids=["pinned", "first-use"])
@pytest.mark.parametrize(
    ("name", "file", "sent"),
    [
        ("a.tar.gz", DATA, DATA),
        ("download", DATA, DATA),
        ("a.tar.gz", DATA, gzip.compress(DATA)),
        ("a.zip", ZIP := zip_of({"file": CONTENT}), gzip.compress(ZIP)),
        ("a.tar", TAR := gzip.decompress(DATA), DATA),
    ],
    ids=["labelled", "labelled-nameless", "twice", "zip", "tar"],
)
def test_content_encoding_never_changes_the_hash(lab, get, hashed, name, file, sent):
    get(status(200, sent, Content_Encoding="x-gzip"), name=name, pinned=hashed and file)
    assert lab.locked("data")["source"]["sha256"] == sha256(file)


@pytest.mark.parametrize("pinned", [DATA, None], ids=["pinned", "first-use"])
@pytest.mark.parametrize("page", PAGES, ids=range(len(PAGES)))
def test_a_page_is_named_and_never_pinned(lab, get, page, pinned):
    assert "web page" in get(page, pinned=pinned, code=4).err
    assert lab.stored("downloads", "partial") == []


def test_an_empty_answer_is_never_pinned(get):
    assert "empty" in get(b"", pinned=None, code=4, error="fetch-failed").err


def test_a_sound_archive_may_be_called_a_page(get):
    assert get(status(200, DATA, Content_Type="text/html")).warnings == []


def test_a_page_that_was_asked_for_is_pinned(lab, server):
    lab.recipe(f'[components.terms]\nurl = "{server.serve("/terms.html", PAGES[0])}"')
    assert (lab.realize().path("terms") / "terms.html").read_bytes() == PAGES[0]


@pytest.mark.parametrize(
    "second",
    [
        status(200, DATA),
        status(416),
        status(206, DATA[5:], Content_Range=f"bytes 5-{len(DATA) - 1}/{len(DATA)}"),
    ],
    ids=["ignored", "refused", "another-part"],
)
def test_a_range_that_is_not_served_is_never_appended(get, monkeypatch, second):
    get(cut_short(DATA, 30_000), code=4)
    monkeypatch.setenv("TFRECIPE_RETRIES", "1")
    get(second, DATA)


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        (cut_short(DATA, 30_000), {}),
        (cut_short(DATA, 30_000), {"pinned": None}),
        (unmeasured(lambda: [DATA[:30_000]]), {"more": f"size = {len(DATA)}"}),
        (
            unmeasured(lambda: [b"7530\r\n", DATA[:30_000]], **{"Transfer-Encoding": "chunked"}),
            {"pinned": None},
        ),
        (status(206, DATA[:30_000], Content_Range=f"bytes 0-29999/{len(DATA)}"), {"pinned": None}),
    ],
    ids=["length", "first-use", "size", "chunked", "part"],
)
def test_a_short_body_is_neither_a_wrong_hash_nor_a_file(lab, get, answer, options):
    assert get(answer, code=4, **options).json["error"]["code"] == "fetch-failed"
    assert lab.stored("downloads") == []


def test_a_body_of_no_stated_length_is_resumed(server, get):
    short = unmeasured(lambda: [DATA[:30_000]])
    assert "cut short" in get(short, code=4, error="hash-mismatch").err
    get(short, DATA)
    assert server.requests[-1][1]["Range"] == "bytes=30000-"


def test_a_regenerated_archive_is_refused_with_the_way_out(get):
    again = gzip.compress(gzip.decompress(DATA), 1)
    assert "`rev`" in get(again, name="lab/tool/archive/v1.tar.gz", code=4, error="hash-mismatch").err


@pytest.mark.parametrize("forgotten", ["locks", "store", None])
@pytest.mark.parametrize(("old", "new"), [("a-1.0.tgz", "a-1.1.tgz"), ("v1/a.tgz", "v2/a.tgz")])
def test_a_new_url_with_the_old_hash_does_not_give_the_old_file(lab, get, monkeypatch, old, new, forgotten):
    get(DATA, name=old)
    if forgotten == "locks":
        (lab.folder / "locks/demo.lock").unlink()
    elif forgotten:
        monkeypatch.setenv("TFRECIPE_HOME", str(lab.store / "other"))
    assert "`sha256` has not" in get(tar({"file": "new"}), name=new, code=4, error="hash-mismatch").err


def test_a_file_that_has_moved_is_asked_for_once_at_most(server, get):
    get(DATA, name="a-1.0.tgz")
    get(status(404), name="mirror/a-1.0.tgz")
    assert len(server.requests) == 1
    assert get(DATA, name="renamed.tgz").built == set()
    (warning,) = get(status(404), name="gone.tgz").warnings
    assert "gone.tgz" in warning
    assert get(status(404), name="gone.tgz").warnings == []
    assert len(server.requests) == 3


def test_awkward_modes_do_not_reach_the_store(lab, get):
    lab.write("tree/shut/inner", "x")
    lab.write("tree/file", CONTENT)
    packed = subprocess.check_output(["tar", "-c", "--mode=a=s", "tree"], cwd=lab.folder)
    out = get(packed, pinned=packed, name="a.tar").path("data")
    modes = {path.name: path.stat().st_mode & 0o7777 for path in out.rglob("*")}
    assert modes == {"shut": 0o555, "inner": 0o444, "file": 0o444}


@pytest.mark.parametrize(
    "pack", [zip_of, lambda members: zstd.compress(tar(members, ""))], ids=["zip", "tar"]
)
def test_programs_and_links_survive(get, pack):
    packed = pack({"file": CONTENT, "tool": Program("#!/bin/sh\necho ran"), "link": Link("tool")})
    out = get(packed, pinned=packed, name="a").path("data")
    assert (out / "link").is_symlink()
    assert subprocess.check_output([out / "link"]) == b"ran\n"
    assert (out / "tool").stat().st_mode & 0o7777 == 0o555


def patched(lab, patch, text=b"one\n", code=0, error=None):
    lab.write("src/file", text)
    lab.recipe(f'[components.a]\npath = "../src"\npatches = [{patch}]')
    outcome = lab.realize(code=code, error=error)
    return outcome if code else (outcome.path("a") / "file").read_bytes()


@pytest.mark.parametrize(
    "sent",
    [PATCH.replace(b"\n", b"\r\n"), PATCH.replace(b"5626abf..f719efd", b"5626abf0f7..f719efd430")],
    ids=["crlf", "index"],
)
def test_a_patch_whose_bytes_moved_is_restored_to_its_hash(lab, server, sent):
    assert (
        patched(lab, f'{{ url = "{server.serve("/1.patch", sent)}", sha256 = "{sha256(PATCH)}" }}')
        == b"two\n"
    )
    assert (lab.store / "downloads" / sha256(PATCH)).read_bytes() == PATCH


def test_a_patch_that_says_something_else_is_refused(lab, server):
    url = server.serve("/1.patch", PATCH.replace(b"+two", b"+six"))
    assert (
        "keep a copy"
        in patched(lab, f'{{ url = "{url}", sha256 = "{sha256(PATCH)}" }}', code=4, error="hash-mismatch").err
    )


def test_a_checkout_with_crlf_keeps_a_patchs_hash(lab):
    lab.write("fix.patch", PATCH)
    assert patched(lab, '"../fix.patch"', b"one\r\n") == b"two\r\n"
    lab.write("fix.patch", PATCH.replace(b"\n", b"\r\n"))
    lab.cli("lock", "--check")


def test_no_patch_is_skipped_in_silence(lab):
    subprocess.run(["git", "init", "-q", lab.folder.parent], check=True)
    lab.write("fix.patch", PATCH)
    assert patched(lab, '"../fix.patch"') == b"two\n"
    assert "'fix.patch'" in patched(lab, '"../fxi.patch"', code=2, error="bad-recipe").err
    patched(lab, '"../fix.patch"', b"two\n", code=5, error="patch-applied")


@pytest.mark.parametrize(("code", "tries"), [(429, 2), (500, 2), (522, 2), (403, 1), (501, 1)])
def test_only_what_may_pass_is_tried_again(server, get, monkeypatch, code, tries):
    monkeypatch.setenv("TFRECIPE_RETRIES", "1")
    assert f"HTTP {code}" in get(status(code, Retry_After="\xb2"), code=4, error="fetch-failed").err
    assert len(server.requests) == tries


def test_a_long_pause_is_not_waited_for(get, monkeypatch):
    monkeypatch.setenv("TFRECIPE_RETRIES", "1")
    assert "3600 s" in get(status(429, Retry_After=3600), code=4, error="fetch-failed").err


@pytest.mark.parametrize(
    ("location", "words"),
    [
        ("/a.tgz", "in a loop"),
        ("file:///etc/passwd", "protocol"),
        ("http://127.0.0.1:99999999999999999999/", "malformed"),
    ],
)
def test_a_redirect_to_nowhere_fails_cleanly(get, location, words):
    error = get(status(302, Location=location), pinned=None, code=4).json["error"]
    assert error["code"] == "fetch-failed"
    assert words in error["message"]


def test_a_trickle_is_a_stall(get, monkeypatch):
    monkeypatch.setenv("TFRECIPE_TIMEOUT", "0.3")
    err = get(unmeasured(lambda: iter(lambda: b"x", None), pause=0.02), code=4).err
    assert "it stalled" in err or "no answer" in err


@pytest.mark.parametrize(
    ("answer", "options", "words"),
    [
        (unmeasured(forever), {"more": f"size = {len(DATA)}"}, "far more than"),
        (unmeasured(forever), {}, "more than 4 MiB"),
        (unmeasured(forever), {"pinned": None}, "more than 4 MiB"),
        (status(200, Content_Length=1 << 50), {}, "more than 4 MiB"),
        (
            status(200, gzip.compress(bytes(5 << 20)), Content_Encoding="gzip"),
            {"pinned": None, "name": "a"},
            "more than 4 MiB",
        ),
    ],
    ids=["size", "no-size", "first-use", "stated", "inflated"],
)
def test_an_endless_body_is_cut_off_and_not_kept(lab, get, monkeypatch, answer, options, words):
    monkeypatch.setattr(limits, "UNSIZED_DOWNLOAD_BYTES", 4 << 20)
    assert words in get(answer, code=4, **options).err
    assert lab.stored("downloads", "partial") == []


def test_the_endless_body_of_a_redirect_is_not_read(server, get):
    get(unmeasured(forever, 302, Location=server.serve("/b.tgz", DATA)))
    assert server.asked_for("/b.tgz")


@pytest.mark.parametrize(
    ("component", "path"),
    [
        ('python = { host = true, version = "3.11" }\na.pypi = "a"', "/simple/a/"),
        ('system.image = "HOST/a:1"', "/v2/a/manifests/1"),
    ],
    ids=["index", "manifest"],
)
def test_an_endless_page_is_cut_off(lab, server, pypi, monkeypatch, component, path):
    monkeypatch.setattr(limits, "PAGE_BYTES", 1 << 20)
    server.serve(path, unmeasured(forever))
    lab.recipe("[components]\n" + component.replace("HOST", server.url("").removeprefix("http://")))
    assert "1 MiB" in lab.cli("lock", code=4, error="fetch-failed").err


def test_a_conda_channel_that_stalls_is_given_up(lab, server, conda, monkeypatch):
    monkeypatch.setenv("TFRECIPE_TIMEOUT", "0.05")
    monkeypatch.setenv("TFRECIPE_RETRIES", "0")
    over = threading.Event()
    server.serve("/channel/noarch/repodata.json", lambda request: over.wait(60))
    lab.recipe('[components]\nmake.conda = "make"')
    assert "timed out" in lab.cli("lock", code=4, error="fetch-failed").err
    over.set()
