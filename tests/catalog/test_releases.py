"""The catalog, held to what the sources of each release say."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.lab import REPOSITORY
from tfrecipe.api.session import load
from tfrecipe.catalog.loader import load_catalog
from tfrecipe.catalog.rules import check_rules
from tfrecipe.catalog.stack import SOURCE, Stack
from tfrecipe.lockfile.io import read_lock
from tfrecipe.prefix.python import TargetPython
from tfrecipe.resolve.roles.resolver import resolve
from tfrecipe.versions import numbers

SOURCES = {
    row["name"]: row for row in tomllib.loads(Path(__file__).with_name("releases.toml").read_text())["source"]
}
VERSION_CHECKS = {"bazel-too-old", "bazel-too-new", "bazel-misread"}


def applicable(specs, python):
    """Return the bounds on each project, for one Python."""
    wanted = [r for r in map(Requirement, specs) if TargetPython(python, "2.17").applies(r)]
    return {canonicalize_name(r.name): r.specifier for r in wanted}


def required_by(source, python):
    return applicable([*source["requires"], *source[f"requires_on_{python.replace('.', '_')}"]], python)


def filled(lab, name):
    """Return the component that the resolver makes of a release's version or a commit's id."""
    repository = f'{{ git = "https://example.org/tf", rev = "{name}", build.kind = "tensorflow" }}'
    stated = f'"=={name}"' if "sha256" in SOURCES[name] else repository
    recipe = load(lab.recipe(f'[components]\ntensorflow = {stated}\nbazel = "<7"\npython = "3.6"'))
    return resolve(recipe, load_catalog()).expanded.recipe.components["tensorflow"]


@pytest.mark.parametrize("name", SOURCES)
def test_the_wheel_and_its_requirements_are_those_of_setup_py(lab, name):
    source, component = SOURCES[name], filled(lab, name)
    if "sha256" in source:
        assert component.sha256 == source["sha256"]
        assert component.provides == (f"tensorflow=={source['wheel']}",)
    else:
        assert component.version == source["wheel"]
    assert applicable(component.requires, "3.6") == required_by(source, "3.6")
    # The catalog asks every Python for the `wheel` that setup.py asks only of Python 3.
    any_wheel = {"wheel": None}
    assert applicable(component.requires, "2.7") | any_wheel == required_by(source, "2.7") | any_wheel


@pytest.mark.parametrize("name", SOURCES)
def test_a_bazel_fails_the_version_rules_exactly_where_the_release_rejects_it(name):
    source, catalog = SOURCES[name], load_catalog()
    release = name if "sha256" in source else source["wheel"]
    bounds = {row[key] for row in SOURCES.values() for key in ("oldest_bazel", "newest_bazel") if key in row}
    known = {file.version for file in catalog.files("bazel") if numbers(file.version) < (1,)}
    for bazel in sorted(bounds | known, key=numbers):
        oldest, newest = numbers(source["oldest_bazel"]), numbers(source.get("newest_bazel", "99"))
        accepted = oldest <= numbers(bazel) <= newest
        if source.get("compares_text"):
            accepted = accepted and bazel >= source["oldest_bazel"]
        stack = Stack(versions={"tensorflow": release, "bazel": bazel}, traits=frozenset({SOURCE}))
        broken = {finding.rule for finding in check_rules(stack, catalog)} & VERSION_CHECKS
        assert accepted == (not broken), (bazel, broken)


def test_a_point_release_that_compares_numbers_takes_a_later_bazel(lab):
    assert lab.cli("check", "--json", "tensorflow=1.5.1", "bazel=0.10").json["verdict"] == "warn"


@pytest.mark.parametrize(
    ("recipe", "name"),
    [
        ("tf-a23f5d7-cuda8.0", "a23f5d7f7757623a4ea8c6e1d743d178a0c561c5"),
        ("tf1.3-cuda9.0", "b9ac2d7eb17022a677597a1f88a65d8d26278088"),
        ("tf1.8-cuda9.1", "1.8.0"),
        ("tf1.13-cuda10.0", "1.13.1"),
    ],
)
def test_a_shipped_lock_holds_what_its_source_builds_and_requires(recipe, name):
    source, lock = SOURCES[name], read_lock(REPOSITORY / f"locks/{recipe}.lock")
    node = lock.components["tensorflow"]
    assert name == node.version if "sha256" in source else name == node.source.commit
    assert node.provides == (f"tensorflow=={source['wheel']}",)
    held = {
        project: version for other in lock.components.values() for project, version in other.distributions()
    }
    for project, bounds in required_by(source, lock.python.minor).items():
        assert bounds.contains(held[project], prereleases=True), project
