"""A password reaches the host that it is for, and appears nowhere else."""

import base64
import json
import subprocess

import pytest

from tests.support.archives import sha256, tar
from tests.support.images import publish
from tests.support.lab import HOST_PYTHON
from tests.support.registries import CondaChannel, PypiIndex
from tests.support.server import Server, status
from tfrecipe.errors import redacted
from tfrecipe.net.auth import Credentials
from tfrecipe.reporter import Reporter

SECRET = "hunter2x"
TOKEN = base64.b64encode(f"me:{SECRET}".encode()).decode()
BASIC = f"Basic {TOKEN}"
DATA = tar({"file": "x"})


def with_login(url):
    return url.replace("://", f"://me:{SECRET}@")


@pytest.fixture
def other():
    with Server("127.0.0.2") as other:
        yield other
    assert not [
        path for path, headers in other.requests if TOKEN in str(headers) or SECRET in f"{path}{headers}"
    ]


@pytest.fixture
def run(lab, monkeypatch):
    monkeypatch.setenv("TFRECIPE_RETRIES", "0")

    def run(*words, code=0):
        outcome = lab.cli(*words, "--json", code=code)
        files = [
            path for top in (lab.store, lab.folder / "locks") for path in top.rglob("*") if path.is_file()
        ]
        places = {"output": outcome.out + outcome.err} | {
            str(path): path.read_text("latin-1") for path in files
        }
        assert not [place for place, text in places.items() if SECRET in place + text or TOKEN in text]
        return outcome

    return run


def guard(server, other, moved=lambda path: False):
    """Ask for the password everywhere, and send some requests on to the other host."""

    def guarded(path, answer):
        def respond(request):
            if request.headers["Authorization"] != BASIC:
                request.send(401, b"", {"WWW-Authenticate": 'Basic realm="lab"'})
            elif moved(path):
                request.send(302, b"", {"Location": other.serve(path, answer)})
            else:
                answer(request) if callable(answer) else request.send_file(answer)

        return respond

    server.answers = {path: [guarded(path, answers[0])] for path, answers in server.answers.items()}


@pytest.fixture(params=["url", "netrc"])
def login(request, lab, monkeypatch):
    """Gives the form of a URL to put in a setting."""
    if request.param == "url":
        return with_login
    monkeypatch.setenv("NETRC", str(lab.write("netrc", f"machine 127.0.0.1 login me password {SECRET}\n")))
    return str


@pytest.mark.parametrize("moved", ["/files/", "/", "nothing"])
def test_an_index(lab, server, other, run, login, monkeypatch, moved):
    (index := PypiIndex(server)).wheel("six", "1.0")
    rows = [{**row, "url": server.url(f"/files/{row['filename']}")} for row in index.projects["six"]]
    server.serve("/simple/six/", json.dumps({"files": rows}).encode())
    guard(server, other, lambda path: path.startswith(moved))
    monkeypatch.setenv("TFRECIPE_PYPI_URL", login(server.url("/simple/")))
    lab.recipe(f'[components]\n{HOST_PYTHON}\nlibs.pypi = "six"')
    assert "libs" in run("realize").built
    # Written where the search for the password reaches.
    run("cache", "keygen", "key")
    assert run("bundle", "locks/demo.bundle").json["downloads"] == 1
    assert run("cache", "push", "--to", "locks/cache", "--key", "key").json["pushed"]
    assert bool(other.requests) == (moved != "nothing")


@pytest.mark.parametrize("moved", ["/", "nothing"])
def test_a_conda_channel(lab, server, other, run, login, monkeypatch, moved):
    CondaChannel(server).package("make", "4.0")
    guard(server, other, lambda path: path.startswith(moved))
    monkeypatch.setenv("TFRECIPE_CONDA_URL", login(server.url("/channel/")))
    lab.recipe('[components]\nmake.conda = "make"')
    assert run("realize").built == {"make"}
    assert bool(other.requests) == (moved != "nothing")


def test_an_image_registry(lab, server, other, run, login, monkeypatch):
    publish(server, [DATA])
    server.serve(
        "/token?service=test",
        lambda request: (
            request.send(200, b'{"token": "sesame"}')
            if request.headers["Authorization"] == BASIC
            else request.send(401)
        ),
    )
    layer = f"/v2/lab/base/blobs/sha256:{sha256(DATA)}"
    server.serve(layer, status(307, Location=other.serve("/layer", DATA)))
    monkeypatch.setenv("TFRECIPE_IMAGE_URL", login(server.url("/")))
    lab.recipe('[components]\nsystem.image = "lab/base:stable"\na.build.run = "true"')
    run("fetch")
    assert {headers["Authorization"] for headers in other.asked_for("/layer")} == {None}


def issue_tokens_to(service, login):
    def answer(request):
        if request.headers["Authorization"] == login:
            request.send(200, b'{"token": "sesame"}')
        else:
            request.send(401)

    service.serve("/token?service=test", answer)


def test_a_token_service_on_another_host_gets_its_registrys_login(lab, server, run, login, monkeypatch):
    monkeypatch.setenv("TFRECIPE_IMAGE_URL", login(server.url("/")))
    lab.recipe('[components]\nsystem.image = "lab/base:stable"\na.build.run = "true"')
    with Server("127.0.0.2") as service:
        publish(server, [DATA], token_server=service)
        issue_tokens_to(service, BASIC)
        run("fetch")
    assert sha256(DATA) in lab.stored("downloads")


def test_a_token_services_own_login_comes_first(lab, server, other, run, monkeypatch):
    netrc = f"machine 127.0.0.1 login me password {SECRET}\nmachine 127.0.0.2 login you password own\n"
    monkeypatch.setenv("NETRC", str(lab.write("netrc", netrc)))
    image, _ = publish(server, [DATA], token_server=other)
    issue_tokens_to(other, f"Basic {base64.b64encode(b'you:own').decode()}")
    lab.recipe(f'components.system.image = "{image}"')
    run("lock")


def test_a_host_that_a_registry_redirects_to_cannot_ask_for_its_login(
    lab, server, other, run, login, monkeypatch
):
    challenge = status(401, WWW_Authenticate=f'Bearer realm="{other.url("/token")}",service="test"')
    server.serve("/v2/lab/base/manifests/stable", status(307, Location=other.serve("/moved", challenge)))
    monkeypatch.setenv("TFRECIPE_IMAGE_URL", login(server.url("/")))
    lab.recipe('components.system.image = "lab/base:stable"')
    run("lock", code=4)
    assert [headers["Authorization"] for headers in other.asked_for("/token?service=test")] == [None]


@pytest.mark.parametrize(("scheme", "headers"), [("https", {"Authorization": BASIC}), ("http", {})])
def test_a_secure_registrys_login_goes_only_to_a_secure_token_service(scheme, headers):
    logins = Credentials(Reporter())
    registry, _ = logins.taken_from(with_login("https://127.0.0.1/v2/"), {})
    assert logins.for_token_service(registry, f"{scheme}://127.0.0.2/token") == headers


def test_a_git_server(lab, server, other, run, monkeypatch):
    lab.write("upstream/file", "x")
    script = "git init -q -b main; git add .; git -c user.name=a -c user.email=a@b commit -qm a; git update-server-info"
    subprocess.run(script, shell=True, check=True, cwd=lab.folder / "upstream")
    for path in filter(lambda path: path.is_file(), (top := lab.folder / "upstream/.git").rglob("*")):
        server.serve(f"/repo/{path.relative_to(top)}", path.read_bytes())
    refs = "/repo/info/refs?service=git-upload-pack"
    server.serve(refs, (top / "info/refs").read_bytes())
    other.answers = dict(server.answers)
    moved = set()
    guard(server, other, moved.__contains__)
    monkeypatch.setenv("TFRECIPE_REWRITE", f"{server.url('/')}={with_login(server.url('/'))}")
    lab.recipe(f'[components]\na = {{ git = "{server.url("/repo")}", rev = "main" }}')
    assert run("realize").built == {"a"}
    moved.add(refs)
    assert "302" in run("lock", "--upgrade", code=4).err
    lab.write("home/.netrc", f"machine 127.0.0.1 login me password {SECRET}\n")
    monkeypatch.setenv("HOME", str(lab.folder / "home"))
    monkeypatch.delenv("TFRECIPE_REWRITE")
    run("lock", "--upgrade")
    assert other.requests


@pytest.mark.parametrize("answer", [status(401), status(500), b"<html>"], ids=["401", "500", "page"])
def test_no_failure_shows_it(lab, server, run, monkeypatch, answer):
    for path in (
        "/simple/six/",
        "/channel/noarch/repodata.json",
        "/channel/linux-64/repodata.json",
        "/v2/lab/a/manifests/1",
        "/a.tgz",
    ):
        server.serve(path, answer)
    for name, path in {
        "PYPI_URL": "/simple/",
        "CONDA_URL": "/channel/",
        "IMAGE_URL": "/",
        "HASH_MIRRORS": "/hashes/",
    }.items():
        monkeypatch.setenv(f"TFRECIPE_{name}", with_login(server.url(path)))
    monkeypatch.setenv("TFRECIPE_REWRITE", f"{server.url('/')}={with_login(server.url('/'))}")
    for component in (
        f'{HOST_PYTHON}\na.pypi = "six"',
        'a.conda = "make"',
        'system.image = "lab/a:1"\na.build.run = "true"',
        f'a = {{ url = "{server.url("/a.tgz")}", sha256 = "{sha256(DATA)}" }}',
    ):
        (lab.folder / "locks/demo.lock").unlink(missing_ok=True)
        lab.recipe(f"[components]\n{component}")
        assert run("realize", code=None).code in (3, 4)


@pytest.mark.parametrize(("scheme", "code"), [("http://", 0), ("", 0), ("gopher://", 2)])
def test_a_proxys_password_is_for_the_proxy(lab, server, run, monkeypatch, scheme, code):
    monkeypatch.setenv("http_proxy", scheme + with_login(server.url("")).removeprefix("http://"))
    with Server("127.0.0.2") as direct:
        server.serve(url := "http://127.0.0.3:1/a.tgz", status(302, Location=direct.serve("/a.tgz", DATA)))
        lab.recipe(f'[components]\na = {{ url = "{url}", build.run = \'env | tee "$out/env"\' }}')
        run("realize", code=code)
    assert [headers["Proxy-Authorization"] for headers in server.asked_for(url)] == [BASIC] * (not code)
    assert [headers["Proxy-Authorization"] for headers in direct.asked_for("/a.tgz")] == [None] * (not code)


@pytest.mark.parametrize(
    ("setting", "component"),
    [
        ("PYPI", f'{HOST_PYTHON}\na.pypi = "six"'),
        ("CONDA", 'a.conda = "make"'),
        ("IMAGE", 'system.image = "lab/a:1"'),
    ],
    ids=["pypi", "conda", "image"],
)
def test_a_password_with_a_slash_is_explained(lab, run, monkeypatch, setting, component):
    monkeypatch.setenv(f"TFRECIPE_{setting}_URL", f"http://me:{SECRET}/more@127.0.0.1:1/")
    lab.recipe(f"[components]\n{component}")
    assert "%2F" in run("lock", code=None).err


def test_a_damaged_netrc_is_not_quoted(lab, server, run, monkeypatch):
    monkeypatch.setenv(
        "NETRC", str(lab.write("netrc", f"machine 127.0.0.1 login me pasword {SECRET}\n{SECRET}"))
    )
    lab.recipe(f'[components]\na.url = "{server.serve("/a.tgz", DATA)}"')
    assert "cannot be read as a netrc file" in run("lock").err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at http://me:p@ss@h/a and ssh://t@h", "at http://***@h/a and ssh://***@h"),
        ("http://me:p/w@h/a", "http://***@h/a"),
        ("http://h/t/token/conda-forge", "http://h/t/***/conda-forge"),
        ("http://h:80/image@sha256:00 http://h/a@b", "http://h:80/image@sha256:00 http://h/a@b"),
    ],
)
def test_what_is_hidden(text, expected):
    assert redacted(text) == expected
