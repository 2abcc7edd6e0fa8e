"""Bazel's remote cache, with conda-forge's Bazel and Debian's nginx."""

import json
import re
import subprocess
from contextlib import closing, contextmanager

import httpx
import pytest

from tests.support.lab import HOST_PYTHON, spawn
from tests.support.nginx import nginx
from tests.support.server import cut_short, status
from tfrecipe.build.kinds import remote_cache
from tfrecipe.build.kinds.cache_proxy import CacheProxy
from tfrecipe.config import Settings
from tfrecipe.files import remove_tree
from tfrecipe.lockfile.keys import remote_cache_key
from tfrecipe.net.http import HttpClient
from tfrecipe.reporter import Reporter

HASH = "ab" * 32
LOGIN = ("lab", "hunter2 @:")
# It differs each time that it runs, so equal bytes can only have come from the cache.
BUILD = """
genrule(name = "stamp", outs = ["stamp.in"], cmd = "date +%N > $@; head -c 5000000 /dev/urandom >> $@")
genrule(name = "copy", srcs = ["stamp.in"], outs = ["stamp.bin"], cmd = "cp $< $@")
genrule(name = "probe", outs = ["probe.txt"], cmd = "(exec 3<>/dev/tcp/127.0.0.1/PORT && echo open) > $@ || :")
"""


def project(lab, port, version="4.0", more=""):
    lab.write("src/WORKSPACE", "")
    lab.write("src/BUILD", BUILD.replace("PORT", str(port)))
    lab.recipe(
        f"""
        [components]
        bazel = "{version}"
        {more}
        [components.app]
        path = "../src"
        needs = ["bazel"{', "python"' if more else ""}]
        build = {{ kind = "bazel", targets = "//:all", outputs = ["stamp.*", "probe.txt"] }}
        """
    )


def forget_build(outcome):
    entry = outcome.path("app").parent
    remove_tree(entry)
    remove_tree(entry.parents[1] / "builds")


def stamp(outcome):
    return (outcome.path("app") / "stamp.bin").read_bytes()


def record(outcome):
    return json.loads((outcome.path("app").parent / "record.json").read_text())


@pytest.mark.usefixtures("_sandboxed")
@pytest.mark.parametrize(
    "version",
    [
        pytest.param("4.0", marks=pytest.mark.heavy),
        pytest.param("6.5", marks=pytest.mark.heavy),
        pytest.param("7", marks=pytest.mark.heavy),
    ],
)
def test_a_second_store_gets_the_first_ones_bytes_and_rebuild_does_not(lab, tmp_path, monkeypatch, version):
    with nginx(tmp_path / "cache", LOGIN) as cache:
        project(lab, cache.port, version)
        monkeypatch.setenv("TFRECIPE_BAZEL_REMOTE_CACHE", cache.url("/bazel", LOGIN))
        first = lab.realize()
        (opening,) = record(first)["openings"]
        assert (opening["url"], opening["upload"]) == (cache.url("/bazel/"), True)
        assert f"can read and write Bazel's remote cache, {opening['url']}{opening['space']}/" in first.err
        assert opening["space"] == remote_cache_key(record(first)["inputs"])
        assert {path.name for path in tmp_path.glob("cache/bazel/*")} == {opening["space"]}
        assert (first.path("app") / "probe.txt").read_text() == ""
        assert "hunter2" not in first.out + first.err
        assert subprocess.run(["grep", "-r", "hunter2", lab.store, lab.folder]).returncode == 1

        monkeypatch.setenv("TFRECIPE_HOME", str(lab.store / "second"))
        monkeypatch.setenv("TFRECIPE_BAZEL_REMOTE_CACHE", cache.url("/bazel"))
        monkeypatch.setenv("TFRECIPE_BAZEL_REMOTE_UPLOAD", "false")
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        (tmp_path / "netrc").write_text('machine 127.0.0.1 login {} password "{}"\n'.format(*LOGIN))
        cache.forget_requests()
        second = lab.realize()
        assert "3 remote cache hit" in lab.cli("log", "app").out
        assert "gave 3 results and took 0" in second.err
        assert stamp(second) == stamp(first)
        assert {(one.method, one.status) for one in cache.requests()} == {("GET", 200)}

        cache.forget_requests()
        assert "stamp.bin" in lab.realize("--rebuild", code=1).json["components"]["app"]["differences"]
        assert cache.requests() == []
    with monkeypatch.context() as without:
        without.delenv("TFRECIPE_BAZEL_REMOTE_CACHE")
        assert lab.realize().built == set()
    forget_build(second)
    monkeypatch.setenv("TFRECIPE_BAZEL_REMOTE_CACHE", cache.url("/bazel", LOGIN))
    dead = lab.realize()
    assert dead.err.count("warning: Bazel's remote cache cannot be used") == 1
    assert "hunter2" not in dead.err
    assert stamp(dead) != stamp(first)


@pytest.mark.heavy
@pytest.mark.parametrize("way", ["port", "no sandbox", "damaged"])
def test_real_bazel_by_the_other_ways(lab, tmp_path, monkeypatch, way):
    """Bazel 4 still knows the flag of 0.15, which has no way to a Unix socket."""
    if way == "port":
        spelling = remote_cache.spelling_for((0, 15))
        monkeypatch.setattr(remote_cache, "spelling_for", lambda _: spelling)
    monkeypatch.setenv("TFRECIPE_SANDBOX", "off" if way == "no sandbox" else "required")
    with nginx(tmp_path / "cache") as cache:
        project(lab, cache.port, more='python = "2.7"' if way == "port" else "")
        monkeypatch.setenv("TFRECIPE_BAZEL_REMOTE_CACHE", cache.url())
        first = lab.realize()
        before = stamp(first)
        forget_build(first)
        for file in tmp_path.glob("cache/*/cas/*") if way == "damaged" else ():
            file.write_bytes(file.read_bytes()[:-1] + b"?")
        second = lab.realize()
    assert (stamp(second)[:-1] == before[:-1]) == (way != "damaged")


# Asks the cache, as a Bazel that knows only ports would, and tells what it was given.
OLD_BAZEL = r"""#!/bin/bash
mkdir -p bazel-bin
printf '%s\n' "$@" > bazel-bin/words
port=$(sed -n 's/^--remote_.*cache=http:.*://p' bazel-bin/words)
if [ -n "$port" ] && ! grep -q proxy bazel-bin/words; then
  exec 3<>"/dev/tcp/127.0.0.1/$port"
  printf 'GET /cas/%040d HTTP/1.0\r\n\r\n' 0 >&3
  head -n 1 <&3 >> bazel-bin/words
fi
[ ! -e fail ]
"""


def stand_in(lab, version, server, monkeypatch):
    monkeypatch.setenv("TFRECIPE_BAZEL_REMOTE_CACHE", server.url("/"))
    lab.write("bazel/bin/bazel", OLD_BAZEL).chmod(0o755)
    lab.write("src/WORKSPACE", "")
    lab.recipe(
        f"""
        [components]
        {HOST_PYTHON}
        bazel = {{ version = "{version}", path = "../bazel" }}
        [components.app]
        path = "../src"
        needs = ["bazel", "python"]
        build = {{ kind = "bazel", targets = "//:all", outputs = "words" }}
        """
    )


def cache_words(outcome):
    words = (outcome.path("app") / "words").read_text().splitlines()
    return [word.partition("=")[0] for word in words if re.match("--(experimental_)?remote_(?!time)", word)]


@pytest.mark.usefixtures("_sandboxed")
@pytest.mark.parametrize(
    ("version", "flags", "asks"),
    [
        ("0.5.2", [], 0),
        ("0.8.1", ["--remote_rest_cache", "--experimental_remote_spawn_cache"], 1),
        ("0.11.0", ["--remote_http_cache", "--experimental_remote_spawn_cache"], 1),
        ("0.15.2", ["--remote_http_cache"], 1),
        ("0.19.2", ["--remote_http_cache", "--remote_cache_proxy"], 0),
        ("0.26.1", ["--remote_cache", "--remote_proxy"], 0),
    ],
)
def test_each_bazel_is_told_in_its_own_spelling(lab, server, monkeypatch, version, flags, asks):
    stand_in(lab, version, server, monkeypatch)
    done = lab.realize()
    assert (cache_words(done), len(server.requests)) == (flags, asks)
    assert ("too old" in done.err) == ("openings" not in record(done)) == (not flags)


@pytest.mark.usefixtures("_sandboxed")
def test_offline_closes_the_cache_but_a_state_that_it_fed_stays_on_record(lab, server, monkeypatch):
    stand_in(lab, "0.15.2", server, monkeypatch)
    lab.cli("lock")
    assert "openings" not in record(lab.realize("--offline"))
    lab.write("src/fail", "")
    lab.realize(code=5)
    assert "--remote" not in spawn("debug", "app", "--", "sh", "-c", 'cat "$script"').out
    (lab.folder / "src/fail").rename(lab.folder / "src/mended")
    done = lab.realize("--offline")
    assert (cache_words(done), len(server.requests)) == ([], 1)
    assert record(done)["openings"][0]["url"] == server.url("/")


class Warnings(Reporter):
    def __init__(self):
        self.said = []

    def warn(self, message):
        self.said.append(message)


@contextmanager
def proxied(url, folder, space="space", upload=True):
    network = HttpClient(Settings(home=folder), Warnings())
    with (
        closing(network),
        CacheProxy(url, space, upload, network).listening(folder / "socket", folder) as socket,
        httpx.Client(transport=httpx.HTTPTransport(uds=socket), base_url="http://127.0.0.1") as client,
    ):
        yield client, network.reporter.said


def test_the_proxy_passes_on_only_the_caches_files_within_one_space(server, tmp_path):
    server.serve(f"/space/cas/{HASH}", b"content")
    with proxied(server.url("/"), tmp_path) as (client, _):
        assert (tmp_path / "socket").stat().st_mode & 0o777 == 0o600
        assert client.get(f"/cas/{HASH}").content == b"content"
        for path in ("/", f"/other/cas/{HASH}", f"/cas/%2e%2e/{HASH}", f"/cas/{HASH}?x"):
            assert (client.get(path).status_code, client.put(path, content=b"x").status_code) == (404, 403)
        client.get(f"/ac/{HASH}")
    with proxied(server.url("/"), tmp_path, "other", upload=False) as (client, said):
        client.put(f"/ac/{HASH}", content=b"x")
        client.get(f"/ac/{HASH}")
    assert said == []
    # Their names differ too, for the servers that ignore folders.
    assert len({path.rpartition("/")[2] for path, _ in server.requests}) == len(server.requests) == 3


@pytest.mark.parametrize("answer", [status(500), status(401), cut_short(b"content", 3)])
def test_a_cache_in_trouble_looks_empty_and_is_left_alone(server, tmp_path, answer):
    server.serve(f"/space/cas/{HASH}", answer)
    with proxied(server.url("/").replace("://", "://me:hunter2@"), tmp_path) as (client, said):
        assert [client.get(f"/cas/{HASH}").status_code for _ in range(3)] == [404] * 3
        assert client.put(f"/cas/{HASH}", content=b"x").status_code == 200
    assert len(server.requests) == len(said) == 1
    assert "hunter2" not in said[0]


@pytest.mark.services
def test_a_cache_that_takes_no_uploads_is_still_read(tmp_path):
    with nginx(tmp_path / "cache", writable=False) as cache, proxied(cache.url(), tmp_path) as (client, said):
        (tmp_path / "cache/space/cas").mkdir(parents=True)
        (tmp_path / "cache/space/cas" / HASH).write_text("content")
        assert [client.put(f"/cas/{HASH}", content=b"x").status_code for _ in range(2)] == [200, 200]
        assert client.get(f"/cas/{HASH}").text == "content"
    assert len(said) == 1
    assert "bazel_remote_upload = false" in said[0]
