"""Whatever an archive, a layer or a patch says, nothing outside its destination changes."""

import io
import os
import random
import tarfile
import tracemalloc
import zipfile

import pytest

from tests.support.archives import Link, tar, zip_of
from tfrecipe import limits
from tfrecipe.archive.compression import zstd
from tfrecipe.archive.layers import apply_layer
from tfrecipe.archive.patch import apply_patch
from tfrecipe.errors import BuildError, FetchError
from tfrecipe.files import remove_tree
from tfrecipe.prefix import nvidia


def tangle(chance, yard, hard=True):
    """A few members with so few names that they are sure to meet."""

    def name(words=("a", "b", "lib") * 6 + ("..", ".", ".wh.a", ".wh..wh..opq")):
        return "/".join(chance.choices(words, k=chance.choice([1, 1, 2, 3])))

    def content():
        target = chance.choice([str(yard.outside), "../../../../outside", name(), name(("a", "b", ".."))])
        return chance.choice(["text\n", Link(target), Link(target), Link(name(), hard)])

    return [(name(), content()) for _ in range(chance.randint(2, 6))]


@pytest.mark.parametrize("kind", ["tar", "zip", "layers", "runfile"])
def test_no_tangle_of_links_leads_out(yard, kind):
    chance, refused = random.Random(kind), 0
    for _ in range(300):
        try:
            if kind == "layers":
                remove_tree(yard.out)
                for _ in range(2):
                    apply_layer(yard.file(tar(tangle(chance, yard), "")), yard.out, "layer")
            elif kind == "zip":
                yard.unpack(zip_of(dict(tangle(chance, yard, hard=False))))
            else:
                yard.unpack(tar(tangle(chance, yard), ""))
                nvidia.normalize_nvidia_tree(yard.out, "cuda" if kind == "runfile" else None)
        except FetchError:
            refused += 1
        assert yard.surroundings() == yard.before
    assert 30 < refused < 270


def test_a_loop_of_links_does_not_hide_the_way_out(yard):
    members = {"loop": Link("loop"), "way": Link(str(yard.outside)), "in": Link("loop/../way"), "in/new": "x"}
    with pytest.raises(FetchError, match="loop of links"):
        yard.unpack(tar(members))


def test_a_patch_does_not_follow_links_past_the_longest_path(yard):
    folder, long = yard.out, "d" * 240
    for _ in range(18):
        (folder / long).mkdir()
        (folder := folder / "s").symlink_to(long)
    (folder / "up").symlink_to("../" * 18)
    (yard.out / "way").symlink_to("s/" * 18 + "up/../../../../outside")
    assert (yard.out / "way/a").read_text() == "mine\n"
    with pytest.raises(BuildError, match="past the limit"):
        apply_patch(yard.out, b"--- a/way/a\n+++ /dev/null\n@@ -1 +0,0 @@\n-mine\n", "patch")


def test_no_patch_writes_through_a_link_that_it_makes(yard):
    link = f"diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+{yard.outside}\n\\ No newline\n"
    with pytest.raises(BuildError, match="both a file and a folder"):
        apply_patch(yard.out, f"{link}--- /dev/null\n+++ b/l/new\n@@ -0,0 +1 @@\n+x\n".encode(), "patch")


def header(name, size=0, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


def overlapping_zip(copies):
    """Every entry of its listing points at the same data."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(10 << 20))
        archive.filelist *= copies
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: header("huge", 1 << 40), "expands to more than 8 GiB"),
        (lambda: overlapping_zip(1000), "expands to more than 8 GiB"),
        (lambda: header("name", 1 << 32, tarfile.GNUTYPE_LONGNAME), "header is past the limit"),
        (lambda: header("pax", 1 << 32, tarfile.XHDTYPE), "header is past the limit"),
        (lambda: header("name", 0, tarfile.GNUTYPE_LONGNAME) * 5000, "header is past the limit"),
        (lambda: header("a") + header("back", -1024), "negative size|damaged"),
        (lambda: tar({"d/" * 1500 + "f": ""}), "limit of 100 parts"),
        (lambda: tar({"n" * 300: ""}), "255 bytes a part"),
        (lambda: tar({"l": Link("")}), "no link can have"),
        (lambda: zip_of({"l": Link("t" * 100_000)}), "no link can have"),
        (lambda: tar({f"{number}": "" for number in range(1001)}), "more than 1,000 entries"),
        (lambda: overlapping_zip(1001), "more than 1,000 entries"),
        (
            lambda: tar({f"{number}/" + "d/" * 90 + "f": "" for number in range(12)}),
            "more than 1,000 entries",
        ),
    ],
    ids=range(13),
)
def test_past_a_limit_it_stops_in_little_memory(yard, monkeypatch, make, words):
    monkeypatch.setattr(limits, "ENTRIES", 1000)
    data = make()
    tracemalloc.start()
    try:
        with pytest.raises(FetchError, match=words):
            yard.unpack(data)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_what_follows_the_last_member_counts_too(yard, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_BYTES", 1 << 20)
    with pytest.raises(FetchError, match="expands to more than"):
        yard.unpack(zstd.compress(tar({"a": ""}, "") + bytes(20 << 20)))


@pytest.mark.parametrize("kind", ["", "gz", "bz2", "xz", "zip"])
def test_damage_gives_the_right_files_or_an_error(yard, kind):
    chance = random.Random(kind)
    members = {f"{'n' * 60 * number}.txt": f"{chance.random()}\n" * 50 for number in range(4)}
    whole, refused = zip_of(members) if kind == "zip" else tar(members, kind), 0
    for _ in range(200):
        data = bytearray(whole)
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        try:
            if yard.unpack(data[: chance.choice([None, None, chance.randrange(len(data))])]) and kind in (
                "gz",
                "bz2",
                "xz",
            ):
                assert {name: (yard.out / name).read_text() for name in os.listdir(yard.out)} == members
        except FetchError:
            refused += 1
    assert refused > 20
