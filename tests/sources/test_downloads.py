import base64
import os
import ssl
import threading
import time

import pytest
import trustme

from tests.support.archives import sha256, tar
from tests.support.server import Server, cut_short, status

DATA = tar({"top/file": os.urandom(200_000)})


@pytest.fixture
def fetch(lab, monkeypatch):
    monkeypatch.setenv("TFRECIPE_RETRIES", "1")

    def fetch(*urls, code=0, error=None):
        lab.recipe(f'[components.data]\nurls = {list(urls)}\nsha256 = "{sha256(DATA)}"')
        outcome = lab.realize(code=code, error=error)
        assert code or (outcome.path("data") / "file").stat().st_size == 200_000
        return outcome

    return fetch


def test_a_wrong_hash_names_the_url_and_both_hashes_and_keeps_nothing(lab, server, fetch):
    url = server.serve("/a.tgz", other := tar({"file": "other"}))
    outcome = fetch(url, code=4)
    assert outcome.json["error"]["code"] == "hash-mismatch"
    assert all(fact in outcome.err for fact in (url, sha256(DATA), sha256(other)))
    assert outcome.statuses == {"data": "failed"}
    assert lab.stored("downloads", "partial", "entries") == []


def test_a_login_page_is_called_one(server, fetch):
    assert (
        "web page"
        in fetch(server.serve("/a.tgz", b"<!DOCTYPE html><p>Log in"), code=4, error="hash-mismatch").err
    )


def test_mirrors_are_tried_in_order_until_one_has_the_bytes(server, fetch):
    answers = {"/1.tgz": status(404), "/2.tgz": b"wrong", "/3.tgz": DATA, "/4.tgz": DATA}
    fetch(*(server.serve(path, answer) for path, answer in answers.items()))
    assert [path for path, _ in server.requests] == ["/1.tgz", "/2.tgz", "/3.tgz"]


def test_a_broken_transfer_resumes_in_the_next_run(server, fetch):
    url = server.serve("/a.tgz", cut_short(DATA, 70_000), status(503), status(503), DATA)
    fetch(url, code=4)
    fetch(url)
    assert [headers["Range"] for headers in server.asked_for("/a.tgz")] == [
        None,
        "bytes=70000-",
        None,
        "bytes=70000-",
    ]


def test_a_large_transfer_resumes_at_the_very_byte_where_it_broke(lab, server, chance):
    data = chance.randbytes(5_000_000)
    url = server.serve("/large", cut_short(data, 3_500_001), data)
    lab.recipe(f'components.data = {{ url = "{url}", sha256 = "{sha256(data)}" }}')
    assert (lab.realize().path("data") / "large").read_bytes() == data
    assert [headers["Range"] for headers in server.asked_for("/large")] == [None, "bytes=3500001-"]


def test_a_server_that_ignores_range_starts_the_file_anew(server, fetch):
    fetch(server.serve("/a.tgz", cut_short(DATA, 70_000), status(200, DATA)))
    assert len(server.requests) == 2


def test_a_wrong_beginning_is_not_held_against_the_next_mirror(server, fetch):
    fetch(server.serve("/bad.tgz", cut_short(b"x" * 9000, 5000)), server.serve("/good.tgz", DATA))
    assert [headers["Range"] for headers in server.asked_for("/good.tgz")] == ["bytes=5000-", None]


def test_an_archive_labelled_as_gzip_encoded_is_not_inflated(server, fetch):
    assert fetch(server.serve("/a.tgz", status(200, DATA, Content_Encoding="gzip"))).built == {"data"}


def test_retry_after_is_honoured(server, fetch):
    started = time.monotonic()
    fetch(server.serve("/a.tgz", status(429, Retry_After=1), DATA))
    assert time.monotonic() - started >= 1


def test_retries_are_bounded_and_back_off(server, fetch, monkeypatch):
    monkeypatch.setenv("TFRECIPE_RETRIES", "2")
    outcome = fetch(server.serve("/a.tgz", status(503)), code=4)
    assert len(server.requests) == 3
    assert all(words in outcome.err for words in ("again in 0.5 s", "again in 1.0 s", "HTTP 503"))


def test_a_stalled_server_times_out(server, fetch, monkeypatch):
    monkeypatch.setenv("TFRECIPE_TIMEOUT", "0.3")
    over = threading.Event()
    outcome = fetch(server.serve("/a.tgz", lambda request: over.wait(30)), code=4)
    over.set()
    assert "no answer within 0.3 s" in outcome.err


def test_netrc_credentials_go_to_their_host_only(lab, server, fetch, monkeypatch):
    monkeypatch.setenv("NETRC", str(lab.write("netrc", "machine 127.0.0.1 login me password secret\n")))
    with Server("127.0.0.2") as other:
        fetch(server.serve("/a.tgz", status(302, Location=other.serve("/b.tgz", DATA))))
    assert (
        server.asked_for("/a.tgz")[0]["Authorization"] == f"Basic {base64.b64encode(b'me:secret').decode()}"
    )
    assert other.asked_for("/b.tgz")[0]["Authorization"] is None


def test_the_proxy_variables_are_honoured(server, fetch, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url(""))
    server.serve(url := "http://127.0.0.3:1/a.tgz", DATA)
    fetch(url)
    assert server.asked_for(url)


@pytest.mark.parametrize("named_by", ["SSL_CERT_FILE", "the system"])
def test_certificates_are_checked_against_the_trust_store(lab, fetch, monkeypatch, named_by):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with Server(tls=tls) as server:
        url = server.serve("/a.tgz", DATA)
        assert "CERTIFICATE_VERIFY_FAILED" in fetch(url, code=4, error="fetch-failed").err
        bundle = str(lab.write("ca.pem", authority.cert_pem.bytes()))
        if named_by == "SSL_CERT_FILE":
            monkeypatch.setenv("SSL_CERT_FILE", bundle)
        else:
            monkeypatch.delenv("SSL_CERT_FILE", raising=False)
            monkeypatch.setattr("tfrecipe.net.tls._SYSTEM_BUNDLES", [bundle])
        fetch(url)


def test_a_file_url_is_a_mirror_too(lab, fetch):
    assert fetch((lab.folder / "absent.tgz").as_uri(), lab.write("my é.tgz", DATA).as_uri()).built == {"data"}


def test_offline_needs_a_fetch_first(lab, server):
    lab.recipe(f'[components.data]\nurl = "{server.serve("/a.tgz", DATA)}"\nsha256 = "{sha256(DATA)}"')
    assert lab.realize("--offline", code=4).json["error"]["code"] == "offline"
    assert not server.requests
    lab.cli("fetch")
    assert lab.stored("entries") == []
    assert lab.realize("--offline").built == {"data"}
    assert len(server.requests) == 1


def test_a_file_that_is_not_unpacked_lands_under_its_own_name(lab, server):
    script, archive = server.serve("/my%20tool?v=1", b"#!/bin/sh\n"), server.serve("/a.tgz", DATA)
    lab.recipe(f'[components]\na.url = "{script}"\nb = {{ url = "{archive}", unpack = false }}')
    outcome = lab.realize()
    assert os.access(outcome.path("a") / "my tool", os.X_OK)
    assert (outcome.path("b") / "a.tgz").read_bytes() == DATA
