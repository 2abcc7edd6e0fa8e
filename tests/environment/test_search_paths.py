"""An environment's search paths lead to the files that the recipe and the lock name."""

import os
import subprocess
import sys

import pytest

from tests.support.archives import Link, tar
from tests.support.lab import HOST_PYTHON, spawn


def test_python_never_runs_another_generations_bytecode(lab, pypi, tmp_path):
    variables = {"PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode")}
    site = "lib/python{}.{}/site-packages".format(*sys.version_info)

    def imported():
        (env,) = lab.store.glob("profiles/*/*/current/env")
        path = os.pathsep.join(str(env / folder) for folder in ("deps/tool", "deps/made", site))
        code = "import conf, made, inner; print(conf.V, made.V, inner.V, made.HOME)"
        words = subprocess.check_output([sys.executable, "-c", code], env=variables | {"PYTHONPATH": path})
        *values, home = words.decode().split()
        assert home == f"{env.resolve()}/deps"
        return values

    for version in "12":
        lab.write("src/conf.py", f"V = {version}\n")
        pypi.wheel("lib", version, files={"inner.py": f"V = {version}\n"})
        lab.recipe(
            f"""
            [components]
            {HOST_PYTHON}
            libs.pypi = ["lib=={version}"]
            tool.path = "../src"
            made.build.run = '''echo "V = 0; HOME = '$deps'" > "$out/made.py"'''
            """
        )
        lab.realize()
        assert imported() == [version, "0", version]
    lab.cli("rollback")
    assert imported() == ["1", "0", "1"]


def test_a_relative_folder_is_relative_to_the_recipe_that_names_it(lab, monkeypatch):
    monkeypatch.setenv("HOME", str(lab.folder / "home"))
    folders = [lab.write(f"{name}/x", "").parent for name in ("base/bin", "scripts", "home/own")]
    lab.write("base/base.toml", 'components.a = {}\nenvironment.prepend.A_PATH = ["bin"]')
    lab.recipe(
        """
        extends = "../base/base.toml"
        environment.prepend = { B = ["../scripts:~/own"], WORDS = ["libfoo.so"] }
        """
    )
    assert "warning" not in lab.realize().err
    assert str(lab.folder) not in lab.lock_text()
    shown = spawn("run", lab.folder / "recipes/demo.toml", "--", "printenv", "A_PATH", "B", "WORDS", cwd="/")
    assert shown.out.split() == [str(folders[0]), f"{folders[1]}:{folders[2]}", "libfoo.so"]


def test_a_bundle_stays_locked_when_a_parent_from_outside_names_a_folder(lab, tmp_path, monkeypatch):
    lab.write("../site/base.toml", 'components.a = {}\nenvironment.prepend.PATH = "bin"')
    lab.recipe('extends = "../../site/base.toml"')
    lab.cli("bundle", bundle := tmp_path / "all.bundle")
    (far := tmp_path / "far/away").mkdir(parents=True)
    monkeypatch.chdir(far)
    lab.cli("import", bundle)
    (recipe,) = far.rglob("demo.toml")
    lab.cli("lock", "--check", recipe)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("prepend.PATH", "scripts"),
        ("prepend.PATH", "$HOME/bin"),
        ("prepend.PATH", "$deps/a/typo"),
        ("variables.DATA", "../data"),
    ],
)
def test_a_path_that_leads_nowhere_is_reported(lab, setting, value):
    lab.recipe(f'components.a = {{}}\nenvironment.{setting} = "{value}"')
    assert any(line.startswith("warning") and value in line for line in lab.realize().err.splitlines())


@pytest.mark.parametrize(
    ("setting", "name"), [("HOME", "a:b"), ("HOME", "a;b"), ("HOME", "$LIB"), ("BUILD_DIR", "a:b")]
)
def test_a_folder_that_would_split_a_search_path_is_refused(lab, monkeypatch, setting, name):
    monkeypatch.setenv("TFRECIPE_SANDBOX", "off")
    monkeypatch.setenv(f"TFRECIPE_{setting}", str(lab.folder / name))
    lab.recipe('components.a.build.run = "touch $out/x"')
    assert lab.realize(code=6).json["error"]["code"] == "bad-path"


def test_a_variable_in_a_settings_path_is_refused(lab):
    lab.write("tfrecipe.toml", 'build_dir = "$SCRATCH/builds"')
    lab.recipe("components.a = {}")
    assert lab.realize(code=2).json["error"]["code"] == "bad-config"


def test_a_link_out_of_an_archive_is_reported(lab):
    lab.write("a.tgz", tar({"top/file": "x", "top/site.h": Link("/usr/include/site.h")}))
    lab.recipe('components.a.path = "../a.tgz"')
    assert "site.h -> " in lab.realize().err
