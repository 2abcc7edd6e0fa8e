import bz2
import gzip
import io
import lzma
import os
import random
import subprocess
import tarfile
import zipfile

import pytest

from tests.support.archives import Link, Program, tar, zip_of
from tfrecipe.archive.compression import zstd
from tfrecipe.archive.unpack import unpack
from tfrecipe.errors import FetchError

MEMBERS = {"top/bin/tool": Program("#!/bin/sh\n"), "top/é a.txt": "text", "top/link": Link("bin/tool")}


def unpacked(tmp_path, data):
    (tmp_path / "archive").write_bytes(data)
    (tmp_path / "out").mkdir()
    return tmp_path / "out" if unpack(tmp_path / "archive", tmp_path / "out", "archive") else None


def special(name, kind, mode):
    info = tarfile.TarInfo(name)
    info.type, info.mode = kind, mode
    return name, info


@pytest.mark.parametrize(
    "data",
    [
        *(tar(MEMBERS, kind) for kind in ("", "gz", "bz2", "xz")),
        zstd.compress(tar(MEMBERS, "")),
        zip_of(MEMBERS),
    ],
    ids=["tar", "gz", "bz2", "xz", "zst", "zip"],
)
def test_modes_and_links_survive_and_the_top_folder_goes(tmp_path, data):
    out = unpacked(tmp_path, data)
    assert (out / "bin/tool").stat().st_mode & 0o7777 == 0o755
    assert (out / "é a.txt").stat().st_mode & 0o7777 == 0o644
    assert os.readlink(out / "link") == "bin/tool"


def test_awkward_members_are_tamed(tmp_path):
    members = [
        special("d", tarfile.DIRTYPE, 0),
        ("d/a", "old"),
        ("b", Link("d/a", hard=True)),
        ("d/a", "new"),
    ]
    out = unpacked(tmp_path, tar([*members, special("null", tarfile.CHRTYPE, 0o666)]))
    assert sorted(path.name for path in out.iterdir()) == ["b", "d"]
    assert ((out / "d/a").read_text(), (out / "b").read_text()) == ("new", "old")


@pytest.mark.parametrize(
    "data", [b"plain text", b"", gzip.compress(b"a,b\n" * 500)], ids=["text", "empty", "gzip"]
)
def test_other_files_are_no_archives(tmp_path, data):
    assert unpacked(tmp_path, data) is None


@pytest.mark.parametrize(
    "members",
    [
        [("../outside", "x")],
        [("ROOT/outside", "x")],
        [("up", Link("..")), ("up/outside", "x")],
        [("up", Link("ROOT")), ("up/new/outside", "x")],
        [("copy", Link("../archive", hard=True))],
        [("up", Link("..")), ("copy", Link("up/archive", hard=True))],
    ],
)
def test_nothing_lands_outside(tmp_path, members):
    def here(text):
        return text.replace("ROOT", str(tmp_path))

    members = [(here(n), Link(here(c.target), c.hard) if isinstance(c, Link) else c) for n, c in members]
    with pytest.raises(FetchError, match="outside"):
        unpacked(tmp_path, tar(members))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["archive", "out"]


def test_a_file_replaces_a_link_instead_of_writing_through_it(tmp_path):
    out = unpacked(tmp_path, tar([("a", Link("../outside")), ("a", "x")]))
    assert (out / "a").read_text() == "x"
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize("kind", ["", "gz", "bz2", "xz"])
def test_a_truncated_archive_is_an_error(tmp_path, kind):
    data = tar({"a": os.urandom(2_000_000)}, kind)
    with pytest.raises(FetchError, match="cannot unpack"):
        unpacked(tmp_path, data[: len(data) * 3 // 4])


LARGE = random.Random(0).randbytes(1_500_000) + bytes(2_000_000)


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstd], ids=lambda module: module.__name__)
def test_streams_in_a_row_are_one_archive(tmp_path, module):
    whole = tar({"a": LARGE, "b": "last"}, "")
    parts = [whole[:100], b"", whole[100:1_048_000], whole[1_048_000:]]
    out = unpacked(tmp_path, b"".join(map(module.compress, parts)) + bytes(512))
    assert ((out / "a").read_bytes(), (out / "b").read_text()) == (LARGE, "last")


@pytest.mark.parametrize(
    "method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
)
def test_each_method_of_zip_is_read(tmp_path, method):
    members = {"large": LARGE, "empty": b"", "small": b"x"}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    assert {
        path.name: path.read_bytes() for path in unpacked(tmp_path, buffer.getvalue()).iterdir()
    } == members


def test_a_zip_name_in_utf8_that_does_not_say_so(tmp_path):
    assert os.listdir(unpacked(tmp_path, zip_of({"XX.txt": ""}).replace(b"XX", "é".encode()))) == ["é.txt"]


@pytest.mark.parametrize("form", ["gnu", "pax"])
def test_a_sparse_file_of_gnu_tar_gets_its_holes_back(tmp_path, form):
    with (tmp_path / "holes").open("wb") as file:
        file.seek(3 << 20)
        file.write(b"end")
    data = subprocess.check_output(["tar", "-czS", f"--format={form}", "holes"], cwd=tmp_path)
    assert (unpacked(tmp_path, data) / "holes").read_bytes() == bytes(3 << 20) + b"end"


def test_a_damaged_header_is_not_taken_for_the_end(tmp_path):
    with pytest.raises(FetchError, match="header is damaged"):
        unpacked(tmp_path, tar({"first": "", "second": ""}, "").replace(b"second", b"secund"))


def test_a_write_that_the_disk_takes_in_part_is_finished(tmp_path, monkeypatch):
    write = os.write
    monkeypatch.setattr(os, "write", lambda descriptor, data: write(descriptor, data[:3]))
    assert (unpacked(tmp_path, tar({"a": "the whole text"})) / "a").read_text() == "the whole text"
