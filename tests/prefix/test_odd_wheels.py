"""Wheels that break the specification, and that pip installs all the same."""

import os

import pytest

from tests.support.archives import Program, sha256, zip_of
from tests.support.registries import wheel
from tfrecipe.prefix.clashes import wheel_claims
from tfrecipe.prefix.wheels import installed_wheel
from tfrecipe.store.verify import Verifier

SITE = "lib/python3.11/site-packages"


def installed(yard, files):
    info = {
        "a-1.dist-info/METADATA": "Name: a\nVersion: 1\n",
        "a-1.dist-info/WHEEL": "Wheel-Version: 1.0\nTag: \nTag: -manylinux2014_x86_64\n",
    }
    digest = yard.download(zip_of(info | files))
    root = installed_wheel(
        yard.store.download(digest), "a-1-py3-none-any.whl", digest, "3.11", yard.store
    ).path
    found = (str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())
    return {name for name in found if ".dist-info" not in name}


@pytest.mark.parametrize("umask", [0o000, 0o022, 0o077])
def test_the_umask_does_not_decide_the_modes(yard, umask):
    before = os.umask(umask)
    try:
        installed(yard, {"a/plain": "", "a/program": Program("")})
    finally:
        os.umask(before)
    files = yard.store.home.glob(f"entries/*/out/{SITE}/a/*")
    assert {file.name: file.stat().st_mode & 0o777 for file in files} == {"plain": 0o444, "program": 0o555}


@pytest.mark.parametrize("record", [None, "x,y,z.txt,,\n", "x.py,nonsense,many\n", "gone.py,,\n\n"])
def test_a_wrong_record_does_not_matter(yard, record):
    files = {"x.py": "", "x,y,z.txt": ""} | ({"a-1.dist-info/RECORD": record} if record else {})
    assert installed(yard, files) == {f"{SITE}/x.py", f"{SITE}/x,y,z.txt"}


@pytest.mark.parametrize("folder", ["./a-1.data", "A-1.data", "a-1+123.ab1cd2e.data", "a-1.data/"])
def test_the_data_folder_is_found_under_any_spelling(yard, folder):
    files = {f"{folder}/scripts/tool": "", f"{folder}/purelib/x.py": "", "iris.data": ""}
    assert installed(yard, files) == {"bin/tool", f"{SITE}/x.py", f"{SITE}/iris.data"}


def test_record_and_manifest_describe_the_files_as_they_end_up(yard):
    files = {
        "x.py": "replaced",
        "./x.py": "kept",
        "empty": "",
        "large": "0123456789" * 300_000,
        "a-1.data/scripts/tool": "#!python\nprint()\n",
        "a-1.data/data/share/thing": "thing",
    }
    digest = yard.download(wheel("a", "1", files=files))
    entry = installed_wheel(yard.store.download(digest), "a-1-py3-none-any.whl", digest, "3.11", yard.store)
    assert not Verifier().of_entry(entry)
    assert (entry.path / SITE / "x.py").read_text() == "kept"
    assert (entry.path / "bin/tool").read_text() == "#!/usr/bin/env python\nprint()\n"
    claimed = {claim.path: claim.content for claim in wheel_claims(entry)}
    for name in (f"{SITE}/x.py", f"{SITE}/empty", f"{SITE}/large", "share/thing"):
        assert claimed[name] == sha256((entry.path / name).read_bytes())
    assert ",3000000\n" in (entry.path / SITE / "a-1.dist-info/RECORD").read_text()
