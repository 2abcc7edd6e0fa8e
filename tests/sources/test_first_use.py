"""A first download pins only the real file, and a broken transfer has a way on."""

import gzip
import random

import pytest

from tests.support.archives import sha256
from tests.support.server import cut_short, status

DATA = random.Random(0).randbytes(100_000)
TABLE = b"a,b\n1,2\n3,4\n"


@pytest.fixture
def fetch(lab, server, monkeypatch):
    def fetch(name, *answers, more="", retries=0, error=None):
        monkeypatch.setenv("TFRECIPE_RETRIES", str(retries))
        lab.recipe(f'[components.a]\nurl = "{server.serve(f"/{name}", *answers)}"\nunpack = false\n{more}')
        outcome = lab.realize(error=error)
        return None if error else (outcome.path("a") / name).read_bytes()

    return fetch


def html(body):
    return status(200, body, Content_Type="text/html; charset=utf-8")


def without_length(body):
    def answer(request):
        request.send_response(200)
        request.end_headers()
        request.wfile.write(body)

    return answer


def in_pieces(data, size, **headers):
    """Honour Range, and break off every answer after `size` bytes."""

    def answer(request):
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        part = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
        stated = {"Content-Length": len(data) - start, **part, **headers}
        request.send(206 if start else 200, data[start : start + size], stated)

    return answer


IMPOSTORS = {
    "fragment": ("a.csv", b"\n<div class=x>Blocked</div>"),
    "labelled": ("a.csv", html(b"Access denied.<br>\nAsk your administrator.\n")),
    "one-line": ("a.csv", html(b"Please sign in")),
    "long-comment": ("a.csv", html(b"<!--\n" + b"licence\n" * 1000 + b"--><html>")),
    "utf-16": ("a.csv", "<html>Blocked".encode("utf-16")),
    "accepted": ("a.csv", status(202, TABLE)),
    "part": ("a.csv", status(206, TABLE, Content_Range="bytes 0-11/*")),
    "part-as-whole": ("a.csv", status(200, TABLE, Content_Range="bytes 0-11/500")),
    "bucket": ("a.csv", b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>'),
    "api": ("a.csv", b'{"error": "token expired", "request": 7}'),
    "api-json": ("a.json", b'{"message": "Not found", "status": 404}'),
    "lfs": ("a.bin", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"),
    "text": ("a.h5", b"Quota exceeded.\nTry again tomorrow.\n"),
    "encoded": ("a.csv", status(200, DATA, Content_Encoding="br")),
    "cut-gzip": ("a.gz", without_length(gzip.compress(DATA)[:50_000])),
}
FILES = {
    "mislabelled": ("a.csv", TABLE, html),
    "script": ("install.sh", b"#!/bin/sh\necho '<html>'\n", html),
    "readme": ("README.md", b'<h1 align="center">Tool</h1>\n', bytes),
    "xml": ("a.xml", b"<?xml version='1.0'?><table><a/></table>", bytes),
    "other-doctype": ("Info.plist", b'<?xml version="1.0"?>\n<!DOCTYPE plist>\n<plist/>', bytes),
    "long-comment": ("fonts.conf", b"<!--\n" + b"licence\n" * 1000 + b"--><fontconfig/>", bytes),
    "json": ("a.json", b'{"message": "hello", "layers": 3}', bytes),
    "vocabulary": ("vocab.txt", b"<pad>\n<s>\n<unk>\n", bytes),
    "no-length": ("a.bin", DATA, without_length),
}


@pytest.mark.parametrize(("name", "answer"), IMPOSTORS.values(), ids=IMPOSTORS)
def test_what_is_not_the_file_is_not_pinned(lab, fetch, name, answer):
    fetch(name, answer, error="fetch-failed")
    assert lab.stored("downloads", "partial") == []
    assert not (lab.folder / "locks/demo.lock").exists()


@pytest.mark.parametrize(("name", "content", "sent"), FILES.values(), ids=FILES)
def test_a_file_that_only_resembles_one_is_pinned(fetch, name, content, sent):
    assert fetch(name, sent(content)) == content


def test_a_hash_lets_any_file_through(fetch):
    assert fetch("a.h5", html(b"<p>"), more=f'sha256 = "{sha256(b"<p>")}"') == b"<p>"


def test_a_login_page_is_not_the_page_that_was_asked_for(server, fetch):
    login = server.serve("/users/sign_in", html(b"<html>Sign in"))
    fetch("terms.html", status(302, Location=login), error="fetch-failed")


def test_a_stated_size_is_held_to(fetch):
    fetch("a.csv", TABLE, more="size = 500", error="fetch-failed")


def test_a_file_that_is_being_prepared_is_asked_for_again(fetch):
    assert fetch("a.csv", status(202, b"Wait"), TABLE, retries=1) == TABLE


def test_a_body_of_no_length_is_pinned_only_once_it_repeats(fetch):
    assert fetch("a.bin", without_length(DATA[:5000]), without_length(DATA), retries=1) == DATA


@pytest.mark.parametrize(
    "refusal",
    [*map(status, (400, 403, 500, 501)), lambda request: None, status(206, DATA)],
    ids=["400", "403", "500", "501", "hangs-up", "no-range"],
)
def test_the_whole_file_is_asked_for_when_range_fails(fetch, refusal):
    def answer(request):
        refusal(request) if "Range" in request.headers else request.send(200, DATA)

    pin = f'sha256 = "{sha256(DATA)}"'
    fetch("a.bin", cut_short(DATA, 30_000), more=pin, error="fetch-failed")
    assert fetch("a.bin", answer, more=pin) == DATA


def test_an_outage_does_not_cost_the_part_that_has_arrived(server, fetch):
    pin = f'sha256 = "{sha256(DATA)}"'
    for answer in (cut_short(DATA, 30_000), status(503)):
        fetch("a.bin", answer, more=pin, error="fetch-failed")
    assert fetch("a.bin", DATA, more=pin) == DATA
    assert server.requests[-1][1]["Range"] == "bytes=30000-"


@pytest.mark.parametrize("pin", [f'sha256 = "{sha256(DATA)}"', ""], ids=["pinned", "first-use"])
def test_a_server_that_always_breaks_off_is_followed_to_the_end(fetch, pin):
    assert fetch("a.bin", in_pieces(DATA, 30_000, ETag='"1"'), more=pin, retries=1) == DATA


def test_parts_of_two_versions_are_never_joined(fetch):
    new = DATA[::-1]
    answers = in_pieces(DATA, 30_000, ETag='"1"'), in_pieces(new, len(new), ETag='"2"')
    assert fetch("a.bin", *answers, retries=1) == new
