"""Seeded properties: containers and patches are read back whole, or refused in our own words."""

import difflib

import pytest

from tests.support.archives import tar
from tests.support.damage import mutated
from tests.support.vendor import deb
from tfrecipe.archive.installers import payloads
from tfrecipe.archive.patch import apply_patch
from tfrecipe.archive.unpack import unpack
from tfrecipe.errors import BuildError, FetchError
from tfrecipe.files import remove_tree, walk


def makeself(chance):
    """A header in the old or the new style, with the parts that `--append` leaves."""
    files = [
        {f"file{number}": chance.randbytes(chance.randrange(2000))} for number in range(chance.randint(1, 3))
    ]
    parts = [tar(members, chance.choice(["", "gz", "bz2"])) for members in files]
    filler = ["echo é"] * chance.randrange(20)
    count = len(filler) + 4
    length = chance.choice([f'skip="{count}"', f'offset=`head -n {count} "$0" | wc -c`'])
    sizes = " ".join(str(len(part)) for part in parts)
    lines = [
        "#!/bin/sh",
        "# This script was generated using Makeself 2.1.4",
        f'filesizes="{sizes}"',
        length,
        *filler,
    ]
    return (
        "".join(f"{line}\n" for line in lines).encode(),
        parts,
        {k: v for members in files for k, v in members.items()},
    )


def contents(folder):
    return {
        name: (folder / name).read_bytes()
        for name, entry in walk(folder)
        if entry.is_file(follow_symlinks=False)
    }


def test_makeself_gives_back_its_parts(tmp_path, chance):
    for _ in range(40):
        header, parts, files = makeself(chance)
        (tmp_path / "a.run").write_bytes(data := header + b"".join(parts))
        assert [data[at : at + size] for at, size in payloads(tmp_path / "a.run")] == parts
        remove_tree(tmp_path / "out")
        assert unpack(tmp_path / "a.run", tmp_path / "out", "a.run")
        assert contents(tmp_path / "out") == files


@pytest.mark.parametrize("kind", ["makeself", "deb"])
def test_a_damaged_container_is_refused_or_left_whole(tmp_path, chance, kind):
    outcomes, package = set(), deb({"file": "x"})
    for _ in range(300):
        header, parts, _ = makeself(chance) if kind == "makeself" else (package, [], None)
        (tmp_path / "a").write_bytes(mutated(header, chance) + b"".join(parts))
        remove_tree(tmp_path / "out")
        try:
            outcomes.add(unpack(tmp_path / "a", tmp_path / "out", "a"))
        except FetchError:
            outcomes.add("refused")
    assert outcomes >= {False, "refused"}


def test_a_damaged_patch_applies_whole_or_changes_nothing(tmp_path, chance):
    old = [f"line {number}\n" for number in range(12)]
    changed = "".join(difflib.unified_diff(old, ["first\n", *old[1:-1]], "a/d/one", "b/d/one", n=1))
    patch = (
        f"diff --git a/d/one b/d/one\nold mode 100644\nnew mode 100755\n{changed}"
        'diff --git a/two "b/\\303\\251"\nrename from two\nrename to "\\303\\251"\n'
        "diff --git a/e/l b/e/l\nnew file mode 120000\n--- /dev/null\n+++ b/e/l\n@@ -0,0 +1 @@\n+two\n\\ No newline at end of file\n"
    ).encode()
    before, root, applied = {"d/one": "".join(old).encode(), "two": b"2\n"}, tmp_path / "source", 0
    for attempt in range(600):
        remove_tree(root)
        (root / "d").mkdir(parents=True)
        for name, content in before.items():
            (root / name).write_bytes(content)
        try:
            apply_patch(root, mutated(patch, chance) if attempt else patch, "patch", fuzz=attempt % 3)
        except BuildError:
            assert attempt
            assert contents(root) == before
        else:
            applied += 1
            assert attempt or sorted(contents(root)) == ["d/one", "é"]
        assert [path.name for path in tmp_path.iterdir()] == ["source"]
    assert 10 < applied < 500


@pytest.mark.parametrize(
    "names", [["new", "new/below"], ["new/below", "new"], ["new", "folder"], ["new", "file/below"]]
)
def test_a_patch_that_confuses_files_and_folders_changes_nothing(tmp_path, names):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/inner").touch()
    (tmp_path / "file").touch()
    with pytest.raises(BuildError, match="both a"):
        apply_patch(
            tmp_path,
            "".join(f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+x\n" for name in names).encode(),
            "patch",
        )
    assert sorted(contents(tmp_path)) == ["file", "folder/inner"]
