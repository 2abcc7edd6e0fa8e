"""What release 699df77 wrote still opens, and what it offered is still there."""

import json
import shutil

import pytest

from tests.compatibility.sample import INTERFACE, Sample
from tfrecipe.files import remove_tree

RELEASED = json.loads(INTERFACE.read_text())
COMPONENTS = ("python", "tool", "libs", "code", "notes", "app")
EMPTY_STORE = {"TFRECIPE_HOME": "/sample/empty"}


@pytest.fixture
def sample(tmp_path, bubblewrap, _sandboxed):
    yield Sample(tmp_path / "sample", bubblewrap / "bwrap").unpack()
    remove_tree(tmp_path / "sample")


def app_text(sample, **options):
    return sample.cli("run", "demo", "--", "sh", "-c", 'cat "$APP/text"', **options).out


def text_of(edition):
    return f"howdy\nfrom git\nfrom a path\nedition {edition}\n"


def trusting(sample):
    return {"TFRECIPE_TRUSTED_KEYS": (sample.folder / "public.key").read_text().strip()}


@pytest.mark.parametrize("edition", [1, 2])
def test_its_locks_are_fresh_and_rebuild_nothing(sample, edition):
    recipe, lock = sample.folder / "project/recipes/demo.toml", sample.folder / "project/locks/demo.lock"
    if edition == 1:
        recipe.write_text(recipe.read_text().replace("edition 2", "edition 1"))
        shutil.copy(sample.folder / "first.lock", lock)
    written, entries = lock.read_bytes(), set(sample.folder.glob("store/entries/*"))
    sample.cli("lock", "--check")
    assert sample.cli("realize", "--json").statuses == dict.fromkeys(COMPONENTS, "reused")
    assert (lock.read_bytes(), set(sample.folder.glob("store/entries/*"))) == (written, entries)
    assert app_text(sample) == text_of(edition)


def test_its_generations_run_and_roll_back(sample):
    assert app_text(sample) == text_of(2)
    sample.cli("rollback")
    assert app_text(sample) == text_of(1)


def test_its_store_is_verified_clean_until_it_is_damaged(sample):
    assert sample.cli("verify", "--json").json["problems"] == []
    damaged = next(sample.folder.glob("store/entries/*-app/out/text"))
    damaged.chmod(0o644)
    damaged.write_text("changed")
    assert sample.cli("verify", "--json", code=1).json["error"]["code"] == "damaged-store"


def test_its_bundle_imports_with_its_signed_outputs_and_its_inputs(sample):
    far = {"cwd": "far", **EMPTY_STORE, **trusting(sample)}
    shutil.rmtree(sample.folder / "upstream")
    sample.cli("import", "/sample/demo.bundle", **far)
    assert sample.cli("realize", "--locked", "--offline", "--json", **far).statuses["app"] == "reused"
    assert app_text(sample, **far) == text_of(2)
    # This builds from the bundle's inputs, and fails unless the result equals the release's.
    sample.cli("realize", "--locked", "--offline", "--rebuild", **far)


def test_its_cache_supplies_an_empty_store(sample):
    settings = {"TFRECIPE_CACHES": "/sample/cache", **EMPTY_STORE, **trusting(sample)}
    assert sample.cli("realize", "--locked", "--json", **settings).statuses["app"] == "substituted"
    assert app_text(sample, **settings) == text_of(2)


def test_its_commands_flags_and_public_names_are_still_there(sample):
    today = sample.describe()
    assert set(RELEASED["all"]) <= set(today["all"])
    for command, flags in RELEASED["flags"].items():
        assert set(flags) <= set(today["flags"][command]), command


def test_its_exit_statuses_and_json_keys_are_still_there(sample):
    expected, found = {}, {}
    for line, released in RELEASED["answers"].items():
        today = sample.answer(line)
        expected[line] = {"exit": released["exit"], "missing": set()}
        found[line] = {"exit": today["exit"], "missing": set(released["keys"]) - set(today["keys"])}
    assert found == expected
