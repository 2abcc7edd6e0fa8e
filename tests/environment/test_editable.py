import json
import shutil
import tarfile
import tomllib

import pytest

from tests.support.lab import HOST_PYTHON, spawn
from tests.support.registries import source_tree

SETUP = """
from setuptools import Extension, setup

with open("needs.txt") as file:
    requires = file.read().split()
setup(
    name="My_Project",
    version="1." + "0",
    packages=["mine", "mine.inner", "renamed"],
    package_dir={"": "src", "renamed": "elsewhere"},
    py_modules=["single"],
    scripts=["scripts/old-style"],
    ext_modules=[Extension("mine.native", ["native.c"])],
    install_requires=requires,
    entry_points={"console_scripts": ["greet = mine:main"]},
)
"""
NATIVE = """
#include <Python.h>
#if PY_MAJOR_VERSION > 2
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "native", "first"};
PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&definition); }
#else
PyMODINIT_FUNC initnative(void) { Py_InitModule3("native", NULL, "first"); }
#endif
"""
MAIN = """
import renamed, single, six
from mine import inner, native

def main():
    print(" ".join(["old", inner.WORD, renamed.WORD, single.WORD, native.__doc__, six.__version__]))
"""
MODULES = ("src/mine/inner/__init__.py", "elsewhere/__init__.py", "src/single.py")


@pytest.mark.parametrize("python", ['python = "2.7"', HOST_PYTHON], ids=["2.7", "3"])
def test_edits_to_a_setuptools_project_show_without_a_realize(lab, python):
    """With PyPI's setuptools, the host's compiler, and requirements that only a build reveals."""
    files = {"setup.py": SETUP, "native.c": NATIVE, "needs.txt": "six==1.15.0", "src/mine/__init__.py": MAIN}
    files |= dict.fromkeys(MODULES, 'WORD = "old"') | {"scripts/old-style": '#!/usr/bin/python\nprint("old")'}
    for name, text in files.items():
        lab.write(name, text)
    lab.write("requirements.txt", "-e .")
    lab.recipe(f'[components]\n{python}\nlibs.requirements = "../requirements.txt"')
    lab.realize()
    assert spawn("run", "--", "greet").out == "old old old old first 1.15.0\n"
    for name in ("src/mine/__init__.py", "scripts/old-style", *MODULES):
        lab.edit(name, '"old"', '"newer"')
    lab.write("src/mine/added.py", "print(__file__)")
    said = spawn("run", "--", "sh", "-c", "cd /; greet; old-style; python -c 'import mine.added'")
    assert said.out == f"newer newer newer newer first 1.15.0\nnewer\n{lab.folder}/src/mine/added.py\n"
    assert said.err == ""
    lab.cli("lock", "--check")

    lab.edit("native.c", '"first"}', '"second"}')
    lab.cli("lock", "--check", error="stale-lock")
    lab.edit("native.c", '"second"}', '"first"}')
    lab.write("needs.txt", "six==1.16.0")
    lab.realize()
    assert spawn("run", "--", "greet").out.endswith(" 1.16.0\n")
    assert not list(lab.folder.rglob("*.egg-info"))


@pytest.fixture
def project(lab, pypi):
    files = source_tree("mine", "1.0", requires=["lib<2"])
    files["pyproject.toml"] += (
        '[project.optional-dependencies]\nall = ["mine[Dev_Tools]"]\ndev-tools = ["tool"]\nno = ["absent"]\n'
    )
    for name, text in files.items():
        lab.write(name, text)
    lab.write("mine.py", "SETTINGS = None\n")
    lab.write(".gitignore", "/data/\n")
    lab.write("data/large", "data")
    lab.write("env/pyvenv.cfg", "")
    for name, version in (("lib", "1"), ("lib", "2"), ("tool", "1")):
        pypi.wheel(name, version)
    lab.recipe(f'[components]\n{HOST_PYTHON}\nmine = {{ path = "..", editable = true, extras = ["all"] }}')
    return lab


def test_two_checkouts_share_a_lock_and_each_has_its_own_code(project, tmp_path):
    project.realize()
    other = shutil.copytree(project.folder, tmp_path / "an 'other' é")
    assert spawn("realize", "--locked", "--json", cwd=other).built == set()
    for folder in (project.folder, other):
        program = "import mine, lib, tool; print(mine.__file__, lib.VERSION)"
        assert spawn("run", "--", "python", "-Ic", program, cwd=folder).out == f"{folder}/mine.py 1\n"


def test_add_writes_paths_as_the_recipe_sees_them(project):
    for name, text in source_tree("other", "1").items():
        project.write(f"other/{name}", text)
    project.recipe(f"[components]\n{HOST_PYTHON}\n")
    project.cli("add", "-e", ".")
    project.cli("add", "--editable", "other", ".")
    project.cli("add", "tool", "--lock")
    assert 'pypi = ["-e ..", "-e ../other", "tool"]' in (project.folder / "recipes/demo.toml").read_text()
    assert project.locked("other")["source"]["kind"] == "editable"


def test_what_the_build_needs_stays_in_the_environment(project, pypi):
    pypi.wheel("framework", "1")
    project.edit("backend.py", "import pathlib", "import framework, pathlib")
    project.edit("recipes/demo.toml", '["all"] }', '[], needs = "base" }\nbase.pypi = "framework"')
    project.realize()
    spawn("run", "--", "python", "-c", "import framework")


def test_a_project_that_is_built_while_locking_gets_its_tools_and_the_running_numpy(project, pypi):
    for version in "12":
        pypi.wheel("numpy", version)
    project.edit("pyproject.toml", "dependencies = ['lib<2']", 'dynamic = ["dependencies"]')
    project.edit("pyproject.toml", "hidden = []", 'hidden = ["numpy<2"]')
    project.edit(
        "backend.py",
        "def build_wheel",
        "def get_requires_for_build_wheel(_): return ['numpy']\ndef build_wheel",
    )
    project.edit(
        "backend.py", "    stem =", "    import numpy; print('built with', numpy.VERSION)\n    stem ="
    )
    project.write("extension.c", "")
    project.cli("lock")
    project.realize("--locked")
    assert "built with 1" in project.cli("log", "mine").out


def test_a_bundle_takes_a_snapshot_without_ignored_files(project, tmp_path, monkeypatch):
    project.write("mine.py", "print('edited')")
    project.cli("bundle", "demo", "demo.tar")
    project.cli("bundle", "demo", "demo.tar")
    (other := tmp_path / "other").mkdir()
    monkeypatch.chdir(other)
    monkeypatch.setenv("TFRECIPE_HOME", str(other / "store"))
    project.cli("import", project.folder / "demo.tar")
    assert {"data", "env", "demo.tar"}.isdisjoint(path.name for path in other.iterdir())
    project.realize("--offline", "--locked")
    assert spawn("run", "--", "python", "-Ic", "import mine").out == "edited\n"


def test_package_lists_name_the_folder(project):
    project.realize()
    listed = project.cli("export", "--format", "requirements")
    assert f"-e {project.folder}" in listed.err
    assert [line.split("==")[0] for line in listed.out.splitlines() if line[0] != "#"] == ["lib", "tool"]
    packages = tomllib.loads(project.cli("export", "--format", "pylock").out)["packages"]
    assert {"name": "mine", "directory": {"path": str(project.folder), "editable": True}} in packages


@pytest.mark.parametrize(
    "more", ['patches = ["../mine.py"]', 'build.run = "true"', '[components.user]\nneeds = "mine"']
)
def test_what_cannot_work_in_place_is_refused(project, more):
    project.recipe(f'[components]\n{HOST_PYTHON}\n[components.mine]\npath = ".."\neditable = true\n{more}')
    project.cli("lock", error="bad-recipe")


def test_an_image_holds_a_snapshot(lab, tmp_path):
    """With conda-forge's Python, since an image cannot hold the host's."""
    for name, text in source_tree("mine", "1.0").items():
        lab.write(name, text)
    lab.write("mine.py", "SETTINGS = None\n")
    lab.recipe('[components]\npython = "3.12"\nlibs.pypi = ["-e .."]')
    lab.realize()
    lab.write("mine.py", "edited")
    lab.cli("export", "--format", "oci", "-o", "image")
    blobs = lab.folder / "image/blobs/sha256"
    [manifest] = json.loads((lab.folder / "image/index.json").read_text())["manifests"]
    layers = json.loads((blobs / manifest["digest"][7:]).read_text())["layers"]
    with tarfile.open(blobs / layers[1]["digest"][7:]) as layer:
        link = (
            layer.extractfile("opt/tfrecipe/lib/python3.12/site-packages/_editable_mine.pth").read().decode()
        )
        assert layer.extractfile(f"{link.strip()[1:]}/mine.py").read() == b"edited"
        assert not [name for name in layer.getnames() if "projects/" in name and "image" in name]
