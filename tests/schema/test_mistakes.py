"""Any value in any place of a recipe or its lock gives a result or an error of ours, never a traceback."""

import copy
import os
import random
import tomllib

import pytest

from tests.support.archives import sha256, tar
from tests.support.lab import HOST_PYTHON
from tfrecipe.lockfile.toml_writer import toml_text

ODD = [
    *("", " ", ".", "..", "../../escaped", "/", "-x", "--x=1", "a b", "a\nb", "\0", "é", "²", "%s{0}", "*", "~nobody-here", "x" * 300),
    *("0", "1.", "3", "==", ">=", "1.*.2", "a-b-c.conda", "a-1-py3-none-any.whl", "a[", "$deps/", "http://", "http://[", "file:", "file:///%00"),
    *(0, -1, 10**18, True, False, [], [[]], [1], [{}], {}, {"a": 1}, {"": {}}),
]  # fmt: skip
ARCHIVE = tar({"top/file": "one\n"})
ROUNDS = 80


@pytest.fixture
def project(lab, server, pypi, conda, monkeypatch):
    monkeypatch.setenv("TFRECIPE_RETRIES", "0")
    pypi.wheel("six", "1.0")
    conda.package("make", "4.0")
    lab.write("src/file", "one\n")
    lab.write("fix.patch", "--- a/file\n+++ b/file\n@@ -1 +1 @@\n-one\n+two\n")
    lab.recipe(
        f"""
        format = 1
        description = "x"
        as_of = "2030-01-01"
        target = {{ gpus = ["A100"], compute_capabilities = ["7.0"], cpu = "x86-64-v3", glibc = "2.17" }}
        environment = {{ components = ["libs"], variables = {{ A = "1" }}, prepend = {{ P = ["$deps/tool"] }} }}
        tests = [{{ name = "t", run = "true", expect = "", gpu = false, timeout = 5 }}]
        [components]
        {HOST_PYTHON}
        libs = {{ pypi = ["six"], group = "main" }}
        make.conda = ["make"]
        local = {{ path = "../src", exclude = ["*.o"] }}
        [components.tool]
        version = "1.0"
        urls = ["{server.serve("/a.tgz", ARCHIVE)}"]
        sha256 = "{sha256(ARCHIVE)}"
        size = {len(ARCHIVE)}
        needs = ["local"]
        run_needs = ["make"]
        patches = [{{ path = "../fix.patch", strip = 1, fuzz = 0 }}]
        build = {{ kind = "script", run = "true", job_memory_mb = 1, variables = {{ B = "1" }} }}
        """
    )
    lab.realize()
    return lab


def places(value):
    for key, inner in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


def spoilt(original, chance):
    data = copy.deepcopy(original)
    holder, key = chance.choice(list(places(data)))
    value, roll = chance.choice(ODD), chance.random()
    if roll < 0.1:
        del holder[key]
    elif roll < 0.2 and isinstance(holder, dict):
        holder[str(value)] = holder.pop(key)
    # The whole disk is a lawful source, but a slow one.
    elif (key, value) != ("path", "/"):
        holder[key] = value
    return data, (key, value, roll)


@pytest.mark.parametrize("name", ["recipes/demo.toml", "locks/demo.lock"])
def test_no_value_brings_a_traceback_or_a_stray_file(project, name):
    chance, codes = random.Random(name), set()
    original, lock = tomllib.loads((project.folder / name).read_text()), project.lock_text()
    around = sorted(os.listdir(project.folder.parent))
    for _ in range(ROUNDS):
        data, change = spoilt(original, chance)
        project.write("locks/demo.lock", lock.encode())
        project.write(name, toml_text(data).encode())
        try:
            codes.add(project.cli("realize", "--json", code=None).code)
        except Exception as error:
            raise AssertionError(change) from error
    assert {0, 2} <= codes
    assert sorted(os.listdir(project.folder.parent)) == around
    assert not list(project.folder.parent.rglob("escaped*"))
