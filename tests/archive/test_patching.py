import difflib
import os
import shutil
import subprocess

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tfrecipe.archive.patch import apply_patch
from tfrecipe.errors import BuildError
from tfrecipe.sources.path import tree_hash

TEXT = "".join(f"line {number}\n" for number in range(1, 31))


def diff(old, new, context=3):
    lines = difflib.unified_diff(old.splitlines(True), new.splitlines(True), "a/file", "b/file", n=context)
    return "".join(lines).encode()


TWO_HUNKS = diff(TEXT, TEXT.replace("line 5\n", "five\n").replace("line 20\n", "twenty\n"))


def patched(folder, text, patch, **options):
    (folder / "file").write_bytes(text.encode())
    apply_patch(folder, patch, "fix.patch", **options)
    return (folder / "file").read_bytes().decode()


def git(folder, *words):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@localhost", *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout


@pytest.mark.parametrize("command", [["diff", "-C", "-C", "HEAD~"], ["format-patch", "-1", "--stdout"]])
def test_all_that_git_writes_applies(tmp_path, command):
    new, old = tmp_path / "new", tmp_path / "old"
    (new / "sub").mkdir(parents=True)
    files = {
        "edit": TEXT,
        "sub/gone": "bye\n",
        "old name": TEXT * 2,
        "mode": "m\n",
        "été": "no end",
        "void": "",
    }
    for name, text in files.items():
        (new / name).write_text(text)
    shutil.copytree(new, old)
    git(new, "init")
    git(new, "add", "-A")
    git(new, "commit", "-m", "one")
    (new / "copy").write_text(TEXT + "more\n")
    (new / "edit").write_text("-- not a header\n" + TEXT.replace("line 9\n", "").replace("line 30\n", "end"))
    (new / "old name").rename(new / "a much longer name")
    for name in ("sub/gone", "void"):
        (new / name).unlink()
    (new / "mode").chmod(0o755)
    (new / "été").write_text("still no end")
    (new / "deep/er").mkdir(parents=True)
    (new / "deep/er/tool").write_text("#!/bin/sh\r\n")
    (new / "deep/er/tool").chmod(0o755)
    (new / "link").symlink_to("edit")
    git(new, "add", "-A")
    git(new, "commit", "-m", "two")
    patch = git(new, *command)
    apply_patch(old, patch, "all.patch")
    shutil.rmtree(new / ".git")
    assert tree_hash(old) == tree_hash(new)
    assert not (old / "sub").exists()
    with pytest.raises(BuildError, match="already applied"):
        apply_patch(old, patch, "all.patch")


def test_a_plain_recursive_diff_creates_and_deletes(tmp_path):
    for name, text in {"a/kept": "1\n", "a/gone": "2\n", "b/kept": "3\n", "b/new": "4\n"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    variables = {**os.environ, "TZ": "EST5"}
    patch = subprocess.run(
        ["diff", "-Nur", "a", "b"], cwd=tmp_path, capture_output=True, env=variables
    ).stdout
    apply_patch(tmp_path / "a", patch, "plain.patch")
    assert tree_hash(tmp_path / "a") == tree_hash(tmp_path / "b")


texts = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n", "-- x\n", "++ y\n"]), max_size=25).map("".join)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(texts, texts, st.integers(1, 3))
def test_any_diff_turns_the_old_text_into_the_new(tmp_path_factory, old, new, context):
    assume(old != new)
    folder = tmp_path_factory.getbasetemp() / "diffs"
    folder.mkdir(exist_ok=True)
    assert patched(folder, old, diff(old, new, context)) == new


def test_a_hunk_may_have_moved(tmp_path):
    assert "twenty\nline 21" in patched(tmp_path, "header\n" * 7 + TEXT, TWO_HUNKS)


def test_a_misfit_names_patch_file_and_hunk_and_changes_nothing(tmp_path):
    text = TEXT.replace("line 17\n", "other\n")
    with pytest.raises(
        BuildError, match=r"patch fix.patch: file, hunk 2 \(@@ -17,7 \+17,7 @@\).*line 17 is 'other"
    ):
        patched(tmp_path, text, TWO_HUNKS)
    assert (tmp_path / "file").read_text() == text
    assert "other\nline 18\nline 19\ntwenty" in patched(tmp_path, text, TWO_HUNKS, fuzz=1)


@pytest.mark.parametrize(
    "new", [TEXT + "end\n", "start\n" + TEXT, TEXT.replace("line 9\n", ""), TEXT[:-8], TEXT[7:]]
)
def test_a_second_application_is_refused(tmp_path, new):
    with pytest.raises(BuildError, match=r"file, hunk 1 .*already applied"):
        patched(tmp_path, new, diff(TEXT, new))


@pytest.mark.parametrize("text_ending", ["\n", "\r\n"])
@pytest.mark.parametrize("patch_ending", [b"\n", b"\r\n"])
def test_the_file_keeps_its_line_endings(tmp_path, text_ending, patch_ending):
    result = patched(tmp_path, TEXT.replace("\n", text_ending), TWO_HUNKS.replace(b"\n", patch_ending))
    assert result == TEXT.replace("line 5\n", "five\n").replace("line 20\n", "twenty\n").replace(
        "\n", text_ending
    )


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        (b"", "no unified diff"),
        (b"<html>Not found</html>", "no unified diff"),
        (b"--- a/file\n+++ b/file\n@@ -1 +1 @@\n-line 1\n+line 1\n", "changes nothing in file"),
        (TWO_HUNKS.replace(b"/file", b"/absent"), "absent is not in the source"),
        (TWO_HUNKS[:-20], "other line counts"),
        (TWO_HUNKS.replace(b"+twenty\n", b"+twenty\n+more\n"), "other line counts"),
        (b"--- /dev/null\n+++ b/../outside\n@@ -0,0 +1 @@\n+x\n", "outside"),
        (b"--- /dev/null\n+++ b/up/outside\n@@ -0,0 +1 @@\n+x\n", "outside"),
        (b"diff --git a/file b/file\nGIT binary patch\n", "binary"),
    ],
    ids=range(9),
)
def test_a_useless_patch_is_an_error(tmp_path, patch, words):
    (source := tmp_path / "source").mkdir()
    (source / "up").symlink_to("..")
    with pytest.raises(BuildError, match=words):
        patched(source, TEXT, patch)
    assert not (tmp_path / "outside").exists()
