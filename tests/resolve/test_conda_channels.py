"""Spellings of conda specs, and channels that a recipe names."""

import base64

import pytest

from tests.support.registries import CondaChannel
from tests.support.server import status


def sources(lab, name="a"):
    return {
        file["filename"].removesuffix("-0.tar.bz2"): file.get("channel")
        for file in lab.locked(name)["source"]["files"]
    }


def error(lab, code):
    return lab.cli("lock", "--json", code=code).json["error"]


@pytest.fixture
def private(conda, server):
    for name, version in (("lib", "9"), ("base", "2")):
        conda.package(name, version)
    channel = CondaChannel(server, "/private")
    channel.package("lib", "1", ["base"])
    channel.package("tool", "1", ["lib"])
    channel.url = server.url("/private/")
    return channel


def test_every_spelling_of_a_spec_locks(lab, conda, server):
    spellings = [
        *("=1.2=0", "==1.2=0", " 1.2 0", "=1.2.*", "==1.2.*", "=1.2*", " >= 1.2, <2", "=1.2|1.3", "~=1.1"),
        *(
            "[version='<2',build=0]",
            "=1.*=*",
            "!=2",
            ">=1.1.*,<2",
            "=1.2  # why",
            "[channel=conda-forge,version=1.2]",
        ),
    ]
    specs = [f"p{number}{spelling}" for number, spelling in enumerate(spellings)]
    specs += [
        "conda-forge::q=1",
        "conda-forge/linux-64::r=1",
        "S=1",
        server.url("/channel/linux-64/u-1.2-0.tar.bz2"),
    ]
    names = [*(f"p{number}" for number in range(len(spellings))), *"qrsu"]
    for name in names:
        conda.package(name, "1.2")
        conda.package(name, "2")
    lab.recipe(f"[components]\na.conda = {specs}")
    lab.cli("lock")
    assert sources(lab).keys() == {f"{name}-1.2" for name in names}


def test_what_the_channel_lacks_is_named_and_pypi_is_offered(lab, conda, pypi):
    for name in ("lib", "built", "fine"):
        conda.package(name, "2")
    for name, version in (("lib", "1.0"), ("absent", "1"), ("built", "2"), ("other", "3")):
        pypi.wheel(name, version)
    lab.recipe('[components]\na.conda = ["lib==1", "absent", "built=2=py36_0", "fine", "other=4"]')
    failure = error(lab, 3)
    assert failure["code"] == "conda-conflict"
    assert failure["unavailable"] == ["absent", "built=2=py36_0", "lib==1", "other=4"]
    assert failure["on_pypi"] == ["absent", "lib"]
    assert "glibc" not in failure["message"] + failure["hint"]


def test_a_newer_public_package_does_not_shadow_a_private_one(lab, private):
    lab.recipe('[components]\na.conda = ["lib"]')
    lab.cli("lock")
    assert sources(lab) == {"lib-9": None}
    lab.recipe(f'channels.lab.url = "{private.url}"\n[components]\na.conda = ["lib"]')
    lab.cli("lock", "--check", code=1)
    assert (lab.realize().path("a") / "share/lib/version").read_text() == "1"
    assert sources(lab) == {"lib-1": private.url, "base-2": None}
    assert f"{private.url}linux-64/lib-1-0.tar.bz2" in lab.cli("export", "-f", "conda").out
    lab.edit("recipes/demo.toml", '"lib"', '"lib>1"')
    assert error(lab, 3)["unavailable"] == ["lib>1"]


def test_a_dependency_does_not_reach_past_the_private_channel(lab, conda, private):
    conda.package("public", "1", ["lib >1"])
    for specs in (["public"], ["public", "lib"]):
        lab.recipe(f'channels.lab.url = "{private.url}"\n[components]\na.conda = {specs}')
        assert error(lab, 3)["code"] == "conda-conflict"


@pytest.mark.parametrize(
    ("fallback", "spec", "version"),
    [("true", "lib", "9"), ("true", "lab::lib", "1"), ("false", "conda-forge::lib", "9")],
)
def test_a_package_can_be_bound_to_a_channel(lab, private, fallback, spec, version):
    channel = f'channels.lab = {{ url = "{private.url}", fallback = {fallback} }}'
    lab.recipe(f'{channel}\n[components]\na.conda = ["tool", "{spec}"]')
    lab.cli("lock")
    assert {"tool-1", f"lib-{version}"} <= sources(lab).keys()


def test_a_channel_that_fails_is_not_passed_over(lab, private, server):
    server.serve("/private/linux-64/repodata.json", status(401))
    lab.recipe(f'channels.lab.url = "{private.url}"\n[components]\na.conda = ["lib"]')
    assert error(lab, 4)["code"] == "fetch-failed"


def test_a_login_goes_to_its_channel_and_not_into_the_lock(lab, private, server, monkeypatch):
    monkeypatch.setenv("TFRECIPE_REWRITE", f"{private.url}={private.url.replace('://', '://me:secret@')}")
    lab.recipe(f'channels.lab.url = "{private.url}"\n[components]\na.conda = ["lib"]')
    lab.realize()
    login = "Basic " + base64.b64encode(b"me:secret").decode()
    for path in ("/private/linux-64/repodata.json", "/private/linux-64/lib-1-0.tar.bz2"):
        assert {headers["Authorization"] for headers in server.asked_for(path)} == {login}
    assert not any(
        headers["Authorization"] for headers in server.asked_for("/channel/linux-64/repodata.json")
    )
    assert "secret" not in lab.lock_text() + lab.cli("export", "-f", "conda").out


@pytest.mark.parametrize(
    "text",
    [
        '[components]\na.conda = ["defaults::lib"]',
        '[components]\na.conda = ["lib[channel=defaults]"]',
        '[components]\na.conda = ["http://127.0.0.1:1/c/linux-64/lib-1-0.conda"]',
        '[components]\na.conda = ["lib=>1"]',
        'channels.lab.url = "http://me:secret@127.0.0.1:1/c"\n[components]\na.conda = ["lib"]',
        'channels.lab.url = "http://127.0.0.1:1/t/secret/c"\n[components]\na.conda = ["lib"]',
    ],
)
def test_an_unknown_channel_or_a_secret_is_refused(lab, conda, text):
    lab.recipe(text)
    failure = error(lab, 2)
    assert failure["code"] == "bad-recipe"
    assert "secret" not in str(failure)
