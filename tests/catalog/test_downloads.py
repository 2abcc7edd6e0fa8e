"""The catalog's record of Bazel's downloads."""

import re

import pytest

import tfrecipe
from tests.support.lab import REPOSITORY
from tfrecipe.catalog.downloads import known_downloads, known_source, known_sources, origins
from tfrecipe.lockfile.pins import GitPin

DECLARED = {row.sha256 for source in known_sources() for row in known_downloads(source)}


@pytest.mark.parametrize(
    ("recipe", "count", "example"),
    [
        ("tf-a23f5d7-cuda8.0", 181, "9c6361787292.tar.gz (Bazel's @eigen_archive)"),
        ("tf1.3-cuda9.0", 45, "f3a22f35b044.tar.gz (Bazel's @eigen_archive)"),
        ("tf1.8-cuda9.1", 68, "six-1.10.0.tar.gz (Bazel's @six_archive)"),
        ("tf1.13-cuda10.0", 84, "release-62-1.tar.gz (Bazel's @icu)"),
        ("tf2.14-cuda12.2", 135, "rules_python-0.23.1.tar.gz (Bazel's @rules_python)"),
    ],
)
def test_a_dry_run_lists_a_shipped_recipes_downloads_with_no_network_and_no_store(
    lab, recipe, count, example
):
    outcome = lab.realize(
        REPOSITORY / f"recipes/{recipe}.toml", "--dry-run", "--locked", "--offline", code=None
    )
    is_pending = "pending = " in (REPOSITORY / f"locks/{recipe}.lock").read_text()
    assert outcome.json.get("error", {}).get("code") == ("pending" if is_pending else None)
    assert len(outcome.json["bazel_downloads"]) == count
    assert example in outcome.json["bazel_downloads"]


def test_a_commit_is_known_by_what_the_lock_resolved_and_not_by_a_short_rev():
    def known(rev, commit=None):
        return known_source(GitPin(url="repository", rev=rev, commit=commit))

    assert known("a23f5d7").name == "tensorflow-a23f5d7"
    assert known("v1.8.0", "93bc2e2072e0daccbcff7a90d397b704a9e8f778").name == "tensorflow-1.8.0"
    assert known("a23f") is None
    assert known("a23f5d7", "0" * 40) is None


def test_every_download_can_be_named_and_every_observation_has_its_build():
    for source in known_sources():
        for row in known_downloads(source):
            assert bool(row.urls) != bool(row.filename)
            assert (row.needed is not None) == bool(source.observed_build)


def test_a_revision_replaces_only_an_archive_that_was_made_from_a_repository():
    rows = [row for source in known_sources() for row in known_downloads(source)]
    released = {row.sha256 for row in rows if any("/releases/download/" in url for url in row.urls)}
    assert released
    assert not [origin for origin in origins().values() if origin.sha256 in released and origin.replacement]


def test_every_origin_is_of_a_declared_file_and_its_replacement_is_a_valid_entry(lab):
    assert origins().keys() <= DECLARED
    entries = [
        f"externals.e{number}.{key} = '{value}'"
        for number, origin in enumerate(origins().values())
        for key, value in origin.replacement.items()
    ]
    recipe = lab.recipe("\n".join(['extends = "tf1.8-cuda9.1"', "[components.tensorflow]", *entries]))
    externals = tfrecipe.load(recipe).components["tensorflow"].externals
    proposed = [entry for name, entry in externals.items() if re.fullmatch(r"e\d+", name)]
    assert len(proposed) == sum(bool(origin.replacement) for origin in origins().values())
    assert all(entry.git or entry.sha256 not in DECLARED for entry in proposed)
