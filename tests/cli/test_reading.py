import shutil

import pytest

from tests.support.lab import HOST_PYTHON

RECIPE = """
[components]
a.path = "../src"
b = { needs = ["a"], build.run = 'touch "$out/b"' }
end = { needs = ["b"], run_needs = ["other"], build.run = "true" }
other.build.run = "true"
driver = "410.48"
"""


@pytest.fixture
def project(lab):
    lab.write("src/file", "one")
    lab.recipe(RECIPE)
    lab.cli("lock")
    return lab


def test_graph_shows_what_is_built_and_what_is_missing(project):
    project.realize("--only", "b")
    assert project.cli("graph").out.splitlines() == [
        "driver 410.48 [pinned]",
        "end [missing]",
        "├── b [built]",
        "│   └── a [built]",
        "└── other [missing] (to run)",
    ]
    assert '"end" -> "other" [style=dashed];' in project.cli("graph", "--format", "dot").out
    mermaid = project.cli("graph", "--format", "mermaid").out
    assert 'n3["end<br>missing"]:::missing' in mermaid
    assert "n3 --> n1" in mermaid


def test_diff_foretells_what_realize_rebuilds(project):
    project.realize()
    shutil.copy("locks/demo.lock", "old.lock")
    assert "No differences" in project.cli("diff").out
    project.write("src/file", "two")
    project.edit("recipes/demo.toml", "410.48", "410.49")
    foretold = project.cli("diff", "--json").json
    assert "driver: 410.48 -> 410.49" in foretold["changes"]
    assert project.lock_text() == (project.folder / "old.lock").read_text()
    assert project.realize().built == {*foretold["rebuild"], *foretold["refetch"]} == {"a", "b", "end"}
    assert project.cli("diff", "--json", "old.lock", "locks/demo.lock").json == foretold


def test_why_tells_who_asked_and_what_stands_against_a_newer_version(lab):
    lab.recipe('[components]\ndriver = "396.54"\ncuda = ">=9"')
    lab.cli("lock", "--offline")
    said = lab.cli("why", "cuda").out
    assert said.startswith("cuda 9.2.148\n  recipes/demo.toml:3 asks for >=9\n")
    assert "needs driver 410.48 or newer" in said
    assert "'cuda'" in lab.cli("why", "cdua", code=2, error="no-component").err


def test_why_tells_what_requires_a_package(lab, pypi):
    pypi.wheel("top", "1.0", ["leaf<2"])
    pypi.wheel("leaf", "1.5")
    lab.recipe(f'[components]\n{HOST_PYTHON}\nlibs.pypi = ["top"]')
    lab.cli("lock")
    result = lab.cli("why", "--json", "Leaf").json
    assert (result["version"], result["reasons"][-1]) == ("1.5", "top 1.0 requires leaf<2")
