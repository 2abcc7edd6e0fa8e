"""A corrected catalog leaves existing locks alone."""

import json
import shutil

import pytest

from tests.support.lab import HOST_PYTHON, REPOSITORY, spawn
from tfrecipe.catalog import read_data
from tfrecipe.digest import hash_value

HOST_TOOLS = f'[components]\n{HOST_PYTHON}\nbazel = {{ host = true, version = "0.15.0" }}\n'


@pytest.fixture
def corrected(tmp_path):
    """Return a way to run a copy of tfrecipe whose requirement tables are replaced."""
    copy = shutil.copytree(REPOSITORY / "tfrecipe", tmp_path / "later/tfrecipe")

    def with_tables(**tables):
        rows = {
            name: f'[{{ tensorflow = "1.8", requires = {json.dumps(specs)} }}]'
            for name, specs in {"implied_building": ["first"], **tables}.items()
        }
        (copy / "catalog/requirements.toml").write_text("".join(f"{k} = {v}\n" for k, v in rows.items()))
        return lambda *words: spawn(*words, variables={"PYTHONPATH": str(copy.parent)})

    return with_tables


def projects(lab, name):
    return [file["project"] for file in lab.locked(name)["source"]["files"]]


def test_a_locked_source_build_keeps_its_packages_until_it_is_upgraded(lab, server, pypi, corrected):
    for name in ("first", "second", "third", "runs", "mine"):
        pypi.wheel(name, "1")
    source = f'url = "{server.url("/absent.tar.gz")}", sha256 = "{"1" * 64}"'
    recipe = (
        f'{HOST_TOOLS}tensorflow = {{ version = "1.8.0", {source}, build.kind = "tensorflow" }}\n'
        '[waive]\npython-async = "nothing is built"\n'
    )
    lab.recipe(recipe)
    corrected(building=["first"], running=["runs"])("lock")
    before = lab.lock_text()
    assert "specs" not in lab.locked("tensorflow-tools")

    later = corrected(building=["first", "second"], running=["runs", "third"])
    later("lock", "--check")
    later("lock")
    assert lab.lock_text() == before

    # A solve that the recipe forces still asks for the locked packages.
    lab.recipe(recipe.replace("[waive]", 'libs.pypi = ["mine"]\n[waive]'))
    later("lock")
    assert (projects(lab, "tensorflow-tools"), projects(lab, "tensorflow@requires")) == (["first"], ["runs"])

    later("lock", "--upgrade", "tensorflow")
    assert projects(lab, "tensorflow-tools") == ["first", "second"]
    assert projects(lab, "tensorflow@requires") == ["runs", "third"]

    # The upgraded lock is as safe from the next correction.
    latest = corrected(building=["third"], running=["runs"])
    latest("lock", "--check")
    latest("lock", "--upgrade", "tensorflow-tools")
    assert projects(lab, "tensorflow-tools") == ["third"]
    assert projects(lab, "tensorflow@requires") == ["runs", "third"]


def test_the_packages_that_a_lock_implies_never_change():
    assert hash_value(read_data("requirements")["implied_building"])[:16] == "615f2229a9e2f3ee"


def test_a_commit_that_the_catalog_comes_to_know_keeps_its_lock(lab):
    source = f'git = "{lab.folder / "absent"}", rev = "abcdef0"'
    lab.recipe(f'{HOST_TOOLS}tensorflow = {{ {source}, build.kind = "tensorflow" }}')
    lab.cli("lock", "--allow-pending")
    lab.write("ours.toml", 'format = 1\ncommit = [{ revs = ["abcdef0"], version = "1.11" }]')
    lab.write("tfrecipe.toml", 'catalogs = ["ours.toml"]')
    lab.cli("lock", "--check")
    assert "version" not in lab.locked("tensorflow")


@pytest.mark.parametrize(
    ("component", "old", "new"),
    [
        ('system = "16.04"', "sha256:415c4103", "sha256:00000000"),
        ('bazel = "{installer}"', 'jdk = "8"', 'jdk = "11"'),
        ('bazel = "{source}"', 'tools = ["zip", "unzip"]', 'tools = ["zip"]'),
        ('bazel = "{source}"', "bash ./compile.sh", "bash -e ./compile.sh"),
    ],
    ids=["image", "jdk", "tools", "script"],
)
def test_a_corrected_provider_moves_only_an_upgraded_lock(lab, tmp_path, conda, component, old, new):
    for name, version in (("openjdk", "8.0.1"), ("openjdk", "11.0.1"), ("zip", "3"), ("unzip", "6")):
        conda.package(name, version)
    files = [
        f'{{ role = "bazel", version = "{version}", variant = "{variant}", urls = ["file:///absent"], '
        f'sha256 = "{version[-1] * 64}", evidence = "ours" }}'
        for version, variant in (("0.12.8", "without-jdk-installer"), ("0.12.9", "dist"))
    ]
    lab.write("ours.toml", f"format = 1\nfile = [{', '.join(files)}]")
    lab.write("tfrecipe.toml", 'catalogs = ["ours.toml"]')
    lab.recipe("[components]\n" + component.format(installer="0.12.8", source="0.12.9"))
    lab.cli("lock")
    before = lab.lock_text()

    copy = shutil.copytree(REPOSITORY / "tfrecipe", tmp_path / "later/tfrecipe")
    table = copy / "catalog/providers.toml"
    table.write_text(table.read_text().replace(old, new))
    later = {"PYTHONPATH": str(copy.parent)}
    spawn("lock", "--check", variables=later)
    spawn("lock", "--upgrade", variables=later)
    assert lab.lock_text() != before
    spawn("lock", "--check")
