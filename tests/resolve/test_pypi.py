import os

import pytest

from tests.support.archives import sha256, tar
from tests.support.lab import HOST_PYTHON, spawn
from tests.support.locking import PYTHON, lock, pins
from tests.support.registries import wheel


def test_the_closure_is_for_the_recipes_python(lab, pypi):
    pypi.wheel("app", "1", ['old; python_version < "3"', 'new; python_version >= "3"', 'fast; extra == "go"'])
    pypi.wheel("old", "1", tag="cp27-cp27mu-manylinux1_x86_64")
    pypi.wheel("old", "2", tag="cp27-cp27mu-manylinux_2_34_x86_64")
    pypi.wheel("old", "3", tag="cp27-cp27mu-win_amd64")
    pypi.wheel("old", "4", python=">=3.6")
    pypi.wheel("fast", "1")
    lock(lab, 'libs.pypi = ["App[go]"]\nplain.pypi = ["app"]', 'python = { host = true, version = "2.7" }')
    assert pins(lab) == {"app": "1", "fast": "1", "old": "1"}
    assert pins(lab, "plain") == {"app": "1", "old": "1"}
    assert "127.0.0.1" not in lab.lock_text()


def test_adding_a_package_notices_locked_files_that_were_yanked_or_removed(lab, pypi):
    for name, version in (("yanked", "1"), ("removed", "1"), ("removed", "2"), ("new", "1")):
        pypi.wheel(name, version)
    lock(lab, 'libs.pypi = ["yanked", "removed"]')
    pypi.projects.clear()
    pypi.wheel("yanked", "1", yanked=True)
    pypi.wheel("removed", "1")
    assert "is locked although it was yanked" in lab.cli("add", "new", "--lock").err
    assert pins(lab) == {"yanked": "1", "removed": "1", "new": "1"}


def test_a_semicolon_in_a_url_starts_no_marker(lab, pypi):
    pypi.wheel("app", "1")
    pypi.wheel("app", "2", ['lib @ https://example.invalid/lib.zip;os_name=="nt"'])
    lock(lab, 'libs.pypi = ["app"]')
    assert pins(lab) == {"app": "1"}


@pytest.mark.parametrize("length", [0, 20, -1])
def test_metadata_that_a_crash_cut_short_is_read_again(lab, pypi, length):
    pypi.wheel("app", "1", ["lib"])
    pypi.wheel("lib", "1")
    lock(lab, 'libs.pypi = ["app"]')
    kept = {file: file.read_bytes() for file in lab.store.glob("cache/pypi-facts/*")}
    assert len(kept) == 2
    for file, content in kept.items():
        file.write_bytes(content[:length])
    lab.cli("lock", "--upgrade")
    assert pins(lab) == {"app": "1", "lib": "1"}
    assert {file: file.read_bytes() for file in kept} == kept


def test_the_solver_backtracks_and_passes_over_yanked_and_early_releases(lab, pypi):
    for version in "12":
        pypi.wheel("app", version, [f"lib=={version}"])
        pypi.wheel("lib", version)
    pypi.wheel("zed", "1", ["lib<2"])
    pypi.wheel("zed", "2", yanked=True)
    pypi.wheel("zed", "3rc1")
    lock(lab, 'libs.pypi = ["app", "zed"]')
    assert pins(lab) == {"app": "1", "lib": "1", "zed": "1"}


@pytest.mark.parametrize(("bound", "version"), [("<3.0dev", "1"), (">=1.0.dev0", "2.dev0")])
def test_a_ceiling_that_names_an_early_release_does_not_ask_for_one(lab, pypi, bound, version):
    pypi.wheel("app", "1", [f"lib{bound}"])
    pypi.wheel("lib", "1")
    pypi.wheel("lib", "2.dev0")
    lock(lab, 'libs.pypi = ["app"]')
    assert pins(lab)["lib"] == version


def test_a_pure_project_that_gave_up_wheels_gets_its_newest_release(lab, pypi):
    for name in ("pure", "compiled", "moved"):
        pypi.wheel(name, "1")
        pypi.sdist(name, "2")
    pypi.wheel("compiled", "1", tag="cp39-cp39-win_amd64")
    pypi.wheel("moved", "2", tag="py312-none-any")
    lock(lab, 'libs.pypi = ["pure", "compiled", "moved"]')
    assert pins(lab) == {"pure": "2", "compiled": "1", "moved": "1"}


def test_an_extra_that_adds_nothing_is_told(lab, pypi):
    pypi.wheel("app", "1", ["lib[gone]; extra == 'fast_io'"])
    pypi.wheel("lib", "1")
    lab.recipe(f'[components]\n{PYTHON}\nlibs.pypi = ["app[Fast-IO,fastio]"]')
    (warning,) = lab.cli("lock", "--json").warnings
    assert ":3: app 1 has no requirements for the extra 'fastio'" in warning
    assert "fast-io" in warning


@pytest.mark.parametrize(("facts", "warnings"), [("name='app'", 0), ("install_requires=['lib']", 1)])
def test_a_computed_setup_call_is_doubted_once_and_only_if_it_can_require(lab, pypi, facts, warnings):
    files = {
        "PKG-INFO": "Name: app\n",
        "setup.py": "from setuptools import setup\nfrom facts import FACTS\nsetup(**FACTS)\n",
        "facts.py": f"FACTS = dict({facts})\n",
    }
    pypi.add("app", "app-1.tar.gz", tar({f"app-1/{name}": text for name, text in files.items()}))
    for name in ("setuptools", "wheel"):
        pypi.wheel(name, "1")
    components = 'libs.pypi = ["app"]\ntools = { pypi = ["app"], group = "tools" }'
    lab.recipe(f'environment.components = ["libs"]\n[components]\n{PYTHON}\n{components}')
    assert len(lab.cli("lock", "--json").warnings) == warnings


@pytest.mark.parametrize(("spec", "filename"), [("app", "app-1.tar.gz"), ("app==2", "app-2.tar.gz")])
def test_an_sdist_source_is_a_yanked_one_only_if_it_is_named_exactly(lab, pypi, spec, filename):
    pypi.sdist("app", "1")
    pypi.sdist("app", "2", yanked=True)
    lock(lab, f'tree.sdist = "{spec}"')
    assert lab.locked("tree")["source"]["filename"] == filename


def test_a_conflict_names_who_asks_for_what(lab, pypi):
    pypi.wheel("app", "1", ["lib<2"])
    pypi.wheel("lib", "1")
    pypi.wheel("lib", "2")
    message = lock(lab, 'a.pypi = ["app"]\nb.pypi = ["lib>=2"]', code=3, error="pypi-conflict").err
    assert "app 1 requires lib<2" in message
    assert "b requires lib>=2" in message
    assert "absent" in lock(lab, 'a.pypi = ["absent"]', code=3, error="pypi-conflict").err


def test_pins_stay_until_they_are_upgraded(lab, pypi):
    for name, requires in (("app", ["lib"]), ("lib", []), ("added", ["lib"])):
        pypi.wheel(name, "1", requires)
    lock(lab, 'libs.pypi = ["app"]')
    pypi.wheel("app", "2", ["lib"])
    pypi.wheel("lib", "2")
    lock(lab, 'libs.pypi = ["app"]\nmore.pypi = ["added"]')
    assert (pins(lab), pins(lab, "more")) == ({"app": "1", "lib": "1"}, {"added": "1", "lib": "1"})
    lab.cli("lock", "--upgrade", "lib")
    assert pins(lab) == {"app": "1", "lib": "2"}
    asked = len(pypi.server.requests)
    lab.cli("lock")
    assert len(pypi.server.requests) == asked


def test_as_of_reaches_requirements_and_a_component_can_opt_out(lab, pypi):
    for version, day in (("1", "2018-06-01"), ("2", "2018-06-02")):
        pypi.wheel("app", version, ["lib"], uploaded=day)
        pypi.wheel("lib", version, uploaded=day)
        pypi.wheel("tool", version, uploaded=day)
    lock(lab, 'libs.pypi = ["app"]\nnew = { pypi = ["tool"], as_of = false }', head="as_of = 2018-06-01")
    assert (pins(lab), pins(lab, "new")) == ({"app": "1", "lib": "1"}, {"tool": "2"})


def test_a_large_wheel_is_locked_without_being_downloaded(lab, pypi):
    pypi.wheel("big", "1", ["lib"], files={"big.bin": os.urandom(3_000_000)})
    pypi.wheel("lib", "1")
    lock(lab, 'libs.pypi = ["big"]')
    assert pins(lab) == {"big": "1", "lib": "1"}
    assert all(headers["Range"] for headers in pypi.server.asked_for("/files/big-1-py2.py3-none-any.whl"))


def test_an_html_index_serves_too(lab, pypi):
    pypi.server.serve("/lib-1-py3-none-any.whl", data := wheel("lib", "1"))
    pypi.server.serve(
        "/simple/lib/", f'<a href="/lib-1-py3-none-any.whl#sha256={sha256(data)}">x</a>'.encode()
    )
    lock(lab, 'libs.pypi = ["lib"]')
    assert lab.locked("libs")["source"]["files"][0]["sha256"] == sha256(data)


def test_what_conda_supplies_is_not_fetched_from_pypi(lab, pypi, conda):
    conda.package("python", "3.9.1")
    conda.package("numpy", "1.20", ["python"])
    pypi.wheel("app", "1", ["numpy"])
    pypi.wheel("app", "2", ["numpy>=2"])
    lock(lab, 'science.conda = ["numpy"]\nlibs.pypi = ["app"]', 'python = "3.9"')
    assert pins(lab) == {"app": "1"}
    assert lab.locked("libs")["run_needs"] == ["python", "science"]


def test_packages_need_a_python(lab, pypi):
    lock(lab, 'libs.pypi = ["app"]', python="", code=2, error="no-python")


def test_an_sdist_is_built_by_a_node_of_its_own(lab, pypi):
    pypi.sdist("plain", "1", requires=["lib"], tools=["helper"])
    pypi.wheel("lib", "1")
    pypi.wheel("helper", "1")
    lock(lab, 'libs.pypi = ["plain"]', HOST_PYTHON)
    lab.cli("fetch")
    outcome = lab.realize("--offline")
    assert outcome.built == {"libs", "plain@1", "plain@1@tools"}
    assert outcome.json["wheels"] == []
    spawn("run", "--", "python", "-c", "import plain, lib")
    assert "No module named 'helper'" in spawn("run", "--", "python", "-c", "import helper", code=1).err


def test_a_requirement_that_an_sdist_hides_can_be_stated(lab, pypi):
    pypi.sdist("shy", "1", hidden=["lib"])
    pypi.wheel("lib", "1")
    lock(lab, 'libs.pypi = ["shy"]', HOST_PYTHON)
    assert "sdists.shy.requires" in lab.realize(code=5, error="wheel-metadata").err
    lock(lab, 'libs = { pypi = ["shy"], sdists.shy.requires = ["lib"] }', HOST_PYTHON)
    assert lab.realize().built == {"libs"}


@pytest.mark.parametrize(
    "files",
    [
        {
            "PKG-INFO": "Name: app\n",
            "app.egg-info/requires.txt": 'lib\n\n[:python_version<"3"]\nno\n[x]\nno\n',
        },
        {"PKG-INFO": "Name: app\nRequires-Dist: lib\n"},
        {"setup.py": "from setuptools import setup\nsetup(name='app', install_requires=['lib'])\n"},
        {
            "setup.py": "import setuptools\nsetuptools.setup()\n",
            "setup.cfg": "[options]\ninstall_requires =\n  lib\n",
        },
    ],
    ids=["egg-info", "PKG-INFO", "setup.py", "setup.cfg"],
)
def test_an_sdists_requirements_are_read_without_running_it(lab, pypi, files):
    pypi.add("app", "app-1.tar.gz", tar({f"app-1/{name}": text for name, text in files.items()}))
    for name in ("lib", "setuptools", "wheel"):
        pypi.wheel(name, "1")
    lock(lab, 'libs.pypi = ["app"]')
    assert pins(lab) == {"app": "1", "lib": "1"}


@pytest.mark.parametrize("asked", ["zed", "via"])
def test_a_clash_is_found_without_trying_every_release_of_a_bystander(lab, pypi, server, asked):
    pypi.wheel("via", "1", ["zed"])
    for version in "123":
        pypi.wheel("lib", version)
    for version in range(1, 31):
        pypi.wheel("pandas", str(version), ["lib"])
    for version in "12":
        pypi.wheel("zed", version, ["lib<2"])
    assert (
        "lib<2"
        in lock(lab, f'libs.pypi = ["lib>=2", "pandas", "{asked}"]', code=3, error="pypi-conflict").err
    )
    assert len({path for path, _ in server.requests if "pandas-" in path}) < 5


@pytest.mark.parametrize(
    ("spec", "more"), [("array", "\nlibs.as_of = 2021-01-01"), ("array[x]", ""), ("array", "")]
)
def test_the_newest_library_does_not_push_its_user_back_to_an_unbounded_release(lab, pypi, spec, more):
    for version in "12":
        pypi.wheel("array", version)
    pypi.wheel("jit", "1", ["array"])
    pypi.wheel("jit", "2", ["array<2"])
    pypi.wheel("maps", "1", ["jit"])
    lock(lab, f'libs.pypi = ["{spec}", "maps"]{more}')
    assert pins(lab) == {"array": "1", "jit": "2", "maps": "1"}
