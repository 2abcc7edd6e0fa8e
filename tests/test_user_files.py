"""Rewriting a user's file changes its content, and nothing else about it."""

import os
import struct
from contextlib import suppress

import pytest

from tfrecipe.user_files import rewrite, rewrite_text

WRITERS = {
    "recipes/demo.toml": ["remove", "b"],
    "locks/demo.lock": ["lock"],
    "module.lua": ["export", "--format", "lmod", "-o", "module.lua"],
    "image.tar": ["export", "--format", "oci", "-o", "image.tar"],
    "demo.bundle": ["bundle", "demo", "demo.bundle"],
}
ACL = "system.posix_acl_access"
# Version 2, then a tag, the permissions and an id each for the owner, user 1234, the group, the mask and others.
READER_1234 = struct.pack("<I" + "HHi" * 5, 2, 1, 6, -1, 2, 4, 1234, 4, 6, -1, 16, 6, -1, 32, 0, -1)


def attributes(path):
    found = path.stat()
    return (
        found.st_mode,
        found.st_uid,
        found.st_gid,
        {name: os.getxattr(path, name) for name in os.listxattr(path)},
    )


@pytest.mark.parametrize("name", WRITERS)
def test_a_command_keeps_the_link_mode_owner_and_acl(lab, tmp_path, name):
    lab.write("file", "old")
    lab.recipe('[components]\na.path = "../file"\nb.path = "../file"')
    lab.realize()
    if not (link := lab.folder / name).exists():
        lab.cli(*WRITERS[name])
    # Beside the link, so that a recipe's relative paths hold.
    link.symlink_to(real := link.rename(link.with_name(f"real-{link.name}" + ".x" * (name[-4:] == "toml"))))
    real.chmod(0o660)
    with suppress(PermissionError):
        os.chown(real, 1234, 4321)
    with suppress(OSError):
        os.setxattr(real, ACL, READER_1234)
    before, content = attributes(real), real.read_bytes()
    lab.write("file", "new")
    if name.endswith(("lua", "tar")):
        lab.realize()
        content = b""
        real.write_bytes(content)
    lab.cli(*WRITERS[name])
    assert link.is_symlink()
    assert real.read_bytes() != content
    assert attributes(real) == before


@pytest.mark.parametrize("content", [b"", b"a longer text"])
def test_hard_links_stay_one_file(tmp_path, content):
    (path := tmp_path / "a").write_bytes(b"text")
    os.link(path, tmp_path / "b")
    rewrite(path, content)
    assert (tmp_path / "b").read_bytes() == content


def test_a_group_that_cannot_be_given_is_kept_by_writing_in_place(tmp_path, monkeypatch):
    if os.geteuid():
        pytest.skip("only root can make a file of another group")
    (path := tmp_path / "a").write_bytes(b"old")
    os.chown(path, 0, 4321)
    monkeypatch.setattr(os, "chown", lambda *_: None)
    rewrite(path, b"new")
    assert (path.read_bytes(), path.stat().st_gid, os.listdir(tmp_path)) == (b"new", 4321, ["a"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a\r\nb\r\n", "a\r\né\r\nb\r\n"),
        ("a\rb\r", "a\ré\rb\r"),
        ("\ufeffa\nb\n", "\ufeffa\né\nb\n"),
        ("x\na\nb\r\n", "a\né\nb\r\n"),
    ],
    ids=["crlf", "cr", "marked", "mixed"],
)
def test_encoding_and_line_endings_are_kept(tmp_path, encoding, old, new):
    (path := tmp_path / "a").write_bytes(old.encode(encoding))
    rewrite_text(path, "a\né\nb\n")
    assert path.read_bytes() == new.encode(encoding)
