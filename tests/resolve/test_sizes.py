"""Sizes that are on record reach the lock, the dry run and the disk check."""

import re

import attrs
import pytest

from tests.support.lab import REPOSITORY
from tfrecipe.build import preflight
from tfrecipe.catalog.loader import load_catalog
from tfrecipe.catalog.providers import load_providers
from tfrecipe.lockfile.io import read_lock

CUDA_SIZE, IMAGE_SIZE = 1639829845, 236392015
SPELT_OUT = f"""
[components]
system.image = "{load_providers().image[0].image}"
[components.cuda]
version = "9.1.85"
url = "https://example.org/cuda.run"
sha256 = "8496c72b16fee61889f9281449b5d633d0b358b46579175c275d85c9205fe953"
"""


def sizes(lab):
    return [lab.locked(name)["source"].get("size") for name in ("cuda", "system")]


@pytest.mark.parametrize(
    "recipe", [SPELT_OUT, '[components]\ncuda = "9.1"\nsystem = "16.04"'], ids=["spelt-out", "open"]
)
def test_a_new_lock_has_the_sizes_and_an_older_one_stays_fresh_without_them(lab, recipe):
    lab.recipe(recipe)
    lab.cli("lock", "--offline")
    assert sizes(lab) == [CUDA_SIZE, IMAGE_SIZE]
    lab.write("locks/demo.lock", re.sub(r"(?m)^size = \d+\n", "", lab.lock_text()))
    lab.cli("lock", "--check")
    lab.cli("lock", "--offline")
    assert sizes(lab) == [None, None]
    lab.cli("lock", "--offline", "--upgrade")
    assert sizes(lab) == [CUDA_SIZE, IMAGE_SIZE]


def test_the_shipped_locks_have_every_size_that_the_catalog_has():
    known = {image.image.partition("@sha256:")[2]: image.size for image in load_providers().image}
    for role in ("driver", "cuda", "cudnn", "nccl", "bazel", "tensorflow"):
        known |= {file.sha256: file.size for file in load_catalog().files(role) if file.size}
    pins = [
        node.source
        for path in REPOSITORY.glob("locks/*.lock")
        for node in read_lock(path).components.values()
        if getattr(node.source, "sha256", None) in known
    ]
    assert CUDA_SIZE in [pin.size for pin in pins]
    assert [pin.size for pin in pins] == [known[pin.sha256] for pin in pins]


@pytest.mark.parametrize(("more", "is_lower_bound"), [("", False), ('cudnn = "7.1.3"', True)])
def test_the_dry_run_and_the_disk_check_count_them_and_admit_a_lower_bound(
    lab, monkeypatch, more, is_lower_bound
):
    probe = preflight.probe_disk
    monkeypatch.setattr(preflight, "probe_disk", lambda *a: attrs.evolve(probe(*a), free_bytes=CUDA_SIZE))
    lab.recipe(f'[components]\ncuda = "9.1"\n{more}')
    assert CUDA_SIZE in [file["size"] for file in lab.realize("--dry-run", "--offline").json["downloads"]]
    preview = lab.cli("realize", "--dry-run", "--offline")
    assert ("at least" in preview.out) == is_lower_bound
    error = lab.realize("--offline", code=6).json["error"]
    assert error["code"] == "disk-space"
    assert ("lower bound" in error["message"]) == is_lower_bound
    assert error["message"] in preview.err
