"""Memory and stack do not grow with one file's size or the graph's depth."""

import inspect
import io
import subprocess
import sys
import tracemalloc
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.lab import HOST_PYTHON
from tfrecipe import files, limits
from tfrecipe.archive.pack import pack
from tfrecipe.cli import main
from tfrecipe.prefix.relocate import moved

LARGE = 48 << 20


@contextmanager
def in_little_memory():
    # Reading a lock reserves its limit, though it touches none of that memory.
    patch = pytest.MonkeyPatch()
    patch.setattr(limits, "LOCK_BYTES", 1 << 20)
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < LARGE
    finally:
        tracemalloc.stop()
        patch.undo()


@given(st.lists(st.sampled_from([b"/old", b"/old/er", b"/ol", b"d", b"\0", b"x"])), st.integers(1, 9))
def test_a_path_is_moved_wherever_the_blocks_end(pieces, size):
    data = b"".join(pieces)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "CHUNK", size)
        found = b"".join(moved(io.BytesIO(data), {"/old/er": "/A", "/old": "/B"}))
    first, second = (b"//////A", b"///B") if b"\0" in data else (b"/A", b"/B")
    assert found == data.replace(b"/old/er", first).replace(b"/old", second)


def test_a_large_script_is_assembled_and_exported(lab, monkeypatch):
    monkeypatch.setenv("TFRECIPE_SANDBOX", "off")
    lab.recipe(f"""
        [components.a.build]
        run = 'printf "#!/bin/sh\\n$out" > $out/f; truncate -s {LARGE} $out/f; printf $deps/gone >> $out/f'
    """)
    with in_little_memory():
        outcome = lab.realize()
        lab.cli("export", "--format", "oci", "-o", "image")
    assert any("gone" in warning for warning in outcome.warnings)
    with open(f"{outcome.json['environment']}/deps/a/f", "rb") as file:
        file.seek(LARGE)
        assert Path(file.read().decode()).resolve().parts[-3:] == ("out", "deps", "gone")


def test_a_large_script_of_a_wheel_is_installed(lab, pypi):
    pypi.wheel("a", "1", files={"a-1.data/scripts/tool": "#!/usr/bin/env python\n" + "#" * LARGE})
    lab.recipe(f'[components]\n{HOST_PYTHON}\nlibs.pypi = "a"')
    with in_little_memory():
        tool = Path(lab.realize().json["environment"], "bin/tool")
    assert b"bin/python" in tool.read_bytes()[:1000]
    assert tool.stat().st_size > LARGE


def test_long_output_is_logged_tested_and_printed(lab, tmp_path, monkeypatch):
    loud = f"head -c {LARGE} /dev/zero | tr '\\\\0' x"
    lab.recipe(f'components.a.build.run = "{loud}; touch $out/a"\n[[tests]]\nname = "t"\nrun = "{loud}"')
    with (tmp_path / "printed").open("w") as printed, monkeypatch.context() as patch, in_little_memory():
        patch.setattr(sys, "stdout", printed)
        assert main(["realize"]) == main(["log", "a", "--json"]) == 0
    assert lab.cli("log", "a", "--json").json["text"].count("x") == LARGE


def test_a_large_file_is_checked_out(lab):
    lab.write("repository/large", bytes(LARGE + 1))
    lab.write("repository/next", "after it")
    git = ["git", "-C", "repository", "-c", "user.name=a", "-c", "user.email=a@a.invalid"]
    for words in ("init -q", "add .", "commit -qm a", "tag v1"):
        subprocess.run([*git, *words.split()], check=True)
    lab.recipe('components.a = { git = "../repository", rev = "v1" }')
    with in_little_memory():
        out = lab.realize().path("a")
    assert ((out / "large").stat().st_size, (out / "next").read_text()) == (LARGE + 1, "after it")


def test_a_large_file_is_zipped(tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/a").write_bytes(bytes(LARGE))
    with in_little_memory():
        pack(tmp_path / "tree", tmp_path / "a.zip", "zip")
    with zipfile.ZipFile(tmp_path / "a.zip") as zipped:
        assert zipped.read("a") == bytes(LARGE)


def test_a_chain_deeper_than_the_stack(lab):
    depth, limit = 200, sys.getrecursionlimit()
    lab.write("file", "data")
    links = (f'c{n} = {{ path = "../file", run_needs = ["c{n - 1}"] }}\n' for n in range(1, depth))
    lab.recipe('[components]\nc0.path = "../file"\n' + "".join(links))
    commands = [
        "lock",
        "realize --dry-run",
        "realize",
        "why c0",
        "diff",
        "export -f cyclonedx",
        "verify",
        "gc",
    ]
    sys.setrecursionlimit(len(inspect.stack(0)) + depth - 20)
    try:
        for command in commands:
            lab.cli(*command.split())
        lines = lab.cli("graph").out.splitlines()
    finally:
        sys.setrecursionlimit(limit)
    assert lines[-1].startswith("    " * (depth - 2) + "└── c0 ")


def test_a_tree_deeper_than_the_stack(lab):
    depth, limit = 200, sys.getrecursionlimit()
    lab.write("src/" + "d/" * depth + "file", "data")
    lab.recipe(f"""
        components.a = {{ path = "../src", build.run = "cp -r . $out" }}
        tests = [{{ name = "leaves a tree", run = "mkdir -p {"d/" * depth}" }}]
    """)
    sys.setrecursionlimit(len(inspect.stack(0)) + depth - 20)
    try:
        first = lab.realize().path("a")
        lab.cli("verify")
        lab.write("src/another", "data")
        lab.realize()
        lab.cli("gc", "--older-than", "0")
    finally:
        sys.setrecursionlimit(limit)
    assert not first.exists()
