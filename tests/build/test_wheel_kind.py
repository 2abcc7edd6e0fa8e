import pytest

from tests.support.lab import HOST_PYTHON, spawn
from tests.support.registries import source_tree


@pytest.fixture
def project(lab, pypi):
    for name, text in source_tree("mine", "1.0", requires=["lib<2"], tools=["helper"]).items():
        lab.write(f"src/{name}", text)
    for name, version, requires in (
        ("lib", "1", []),
        ("lib", "2", []),
        ("helper", "1", []),
        ("plugin", "1", ["mine"]),
    ):
        pypi.wheel(name, version, requires)
    lab.recipe(
        f"""
        [components]
        {HOST_PYTHON}
        libs.pypi = ["plugin", "lib"]
        [components.mine]
        path = "../src"
        build = {{ kind = "wheel", config_settings = {{ mode = "it's $fast" }} }}
        """
    )
    return lab


def test_a_source_tree_becomes_a_wheel_whose_metadata_steers_the_solve(project, pypi):
    outcome = project.realize("--out", "dist")
    assert outcome.json["wheels"] == [str(project.folder / "dist/mine-1.0-py3-none-any.whl")]
    said = spawn(
        "run", "--", "python", "-c", "import plugin, mine, lib; print(lib.VERSION, mine.SETTINGS['mode'])"
    )
    assert said.out == "1 it's $fast\n"
    assert not pypi.server.asked_for("/simple/mine/")
    project.cli("lock", "--check")


@pytest.mark.parametrize(
    ("claim", "words"),
    [
        ('provides = ["mine==2"]', "should provide mine==2"),
        ("requires = []", "requires lib<2, which is not locked"),
    ],
)
def test_the_wheel_is_checked_against_the_recipe_and_a_correction_rebuilds_nothing(project, claim, words):
    project.edit("recipes/demo.toml", "build =", f"{claim}\nbuild =")
    assert words in project.realize(code=5, error="wheel-metadata").err
    project.edit("recipes/demo.toml", claim, "")
    assert "mine" not in project.realize().built


def test_a_built_wheel_can_be_imported_by_a_later_build(project):
    project.edit(
        "recipes/demo.toml",
        "libs.pypi",
        """user = { needs = "mine", build.run = 'python -c "import mine, lib"' }\nlibs.pypi""",
    )
    assert "user" in project.realize().built


def test_real_sdists_build_for_python_2(lab):
    """With conda-forge's Python 2.7, and PyPI's setuptools and a distutils-only sdist."""
    lab.recipe('as_of = 2019-03-15\n[components]\npython = "2.7"\nlibs.pypi = ["termcolor", "protobuf"]')
    assert "termcolor@1.1.0" in lab.realize().built
    program = "import sys, termcolor, google.protobuf as p; print sys.version_info[0], p.__version__"
    assert spawn("run", "--", "python", "-c", program).out == "2 3.7.0\n"
