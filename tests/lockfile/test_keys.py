"""A changed key makes every user build again. Do not update these values to make a test pass."""

from pathlib import Path

from tfrecipe.digest import hash_tree
from tfrecipe.lockfile.io import lock_text, read_lock
from tfrecipe.lockfile.keys import key_of, node_inputs

GOLDEN = Path(__file__).with_name("golden.lock")
HOST = {"distribution": "debian 12", "glibc": "2.36", "isolation": "host"}


def keys_of(lock):
    keys = {}
    for name in lock.graph.build_order:
        node = lock.components[name]
        keys[name] = key_of(
            node_inputs(lock, name, {need: keys[need] for need in node.needs}, node.build and HOST)
        )
    return keys


def test_keys_hold_still():
    assert keys_of(read_lock(GOLDEN)) == {
        "cuda": "00a0943cac6809aa4fb34b94fcb531c5",
        "data": "a3e12ce66e5ab9e102e96ed2c97b12a8",
        "libs": "9513e7c027b87f98f4380379b9fbb685",
        "make": "8660e9ea33af749e4cde9d19b04c9c7a",
        "script": "d6b6712739f18a51210a725fc9e01fb6",
        "bazel-built": "0b11f3d0a2704d05659cde558b6e9122",
        "wheel-built": "d253bcf43bfb9ac65a1da06b423adc31",
    }


def test_the_hash_of_a_tree_holds_still(tmp_path):
    (tmp_path / "file").write_text("a")
    (tmp_path / "program").write_text("b")
    (tmp_path / "program").chmod(0o700)
    (tmp_path / "link").symlink_to("file")
    assert (
        hash_tree(tmp_path, ["file", "link", "program"])
        == "1fbe2c231f6408c96d2db4f12fca2de3a8c5b5750267400029b77fda0ff6277d"
    )


def test_a_lock_reads_back_as_it_was_written(tmp_path):
    (tmp_path / "copy.lock").write_text(lock_text(read_lock(GOLDEN)))
    assert read_lock(tmp_path / "copy.lock") == read_lock(GOLDEN)
