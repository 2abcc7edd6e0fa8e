import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.lab import HOST_PYTHON, spawn
from tfrecipe import machine


def test_the_default_is_what_nothing_needs_with_its_run_needs(lab):
    lab.recipe(
        """
        [components]
        driver = "535"
        compiler = {}
        runtime = {}
        app = { needs = ["compiler", "runtime"], run_needs = ["runtime"], build.run = "true" }
        """
    )
    assert sorted(os.listdir(Path(lab.realize().json["environment"], "deps"))) == ["app", "runtime"]


def test_only_deps_is_expanded_in_variables(lab):
    lab.write("src/bin/say", '#!/bin/sh\necho "$TEXT"; cat "${MORE%%:*}/file"; echo "${MORE#*:}"').chmod(
        0o755
    )
    lab.write("src/data/file", "data\n")
    lab.recipe(
        """
        components.tool.path = "../src"
        environment.variables.TEXT = '''$HOME `id` "quoted" $(x)'''
        environment.prepend.MORE = ["$deps/tool/data"]
        """
    )
    lab.realize()
    assert (
        spawn("run", "demo", "--", "say", variables={"MORE": "mine"}).out
        == '$HOME `id` "quoted" $(x)\ndata\nmine\n'
    )


@pytest.mark.skipif(not shutil.which("cc", path="/usr/bin"), reason="the host has no C compiler")
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_no_path_of_the_build_survives_into_the_environment(lab, monkeypatch, sandbox):
    monkeypatch.setenv("TFRECIPE_SANDBOX", sandbox)
    lab.recipe(
        r"""
        [components.lib]
        build.run = '''
        echo 'int answer(void) { return 42; }' | cc -shared -fPIC -x c - -o "$out/libanswer.so"
        echo data > "$out/data"
        '''
        [components.app]
        needs = ["lib"]
        run_needs = ["lib"]
        build.run = '''
        mkdir "$out/bin"
        ln -s "$deps/lib/data" "$out/link"
        cat > main.c <<END
        #include <stdio.h>
        int answer(void);
        int main(void) { printf("%d %c\n", answer(), fgetc(fopen("$out/link", "r"))); }
        END
        cc main.c -o "$out/compiled" -L"$deps/lib" -lanswer -Wl,-rpath,"$deps/lib"
        printf '#!/bin/sh\nexec %s\n' "$out/compiled" > "$out/bin/app"
        chmod +x "$out/bin/app"
        '''
        """
    )
    environment = lab.realize().json["environment"]
    assert spawn("run", "--", "app").out == "42 d\n"
    assert subprocess.run(["grep", "-R", "deps____", environment]).returncode == 1


def test_a_script_that_names_an_absent_need_draws_a_warning(lab):
    lab.recipe(
        """[components]\nlib = {}\napp = { needs = ["lib"], build.run = 'ln -s "$deps/lib" "$out/link"' }"""
    )
    assert "link refers to lib" in lab.realize().err


@pytest.mark.parametrize("store", ["short", "with space"])
def test_python_scripts_and_pth_files_work(lab, pypi, monkeypatch, store):
    monkeypatch.setenv("TFRECIPE_HOME", str(lab.store / store))
    pypi.wheel("tool", "1", entry_points="[console_scripts]\ntool = tool:main\n")
    pypi.wheel("hidden", "1", files={"hidden.pth": "inner\n", "inner/hidden.py": ""})
    lab.recipe(
        f"""
        environment.components = ["libs"]
        [components]
        {HOST_PYTHON}
        libs.pypi = ["tool", "hidden"]
        user = {{ needs = ["libs"], build.run = 'tool; python -c "import hidden"' }}
        """
    )
    environment = lab.realize().json["environment"]
    assert subprocess.check_output([f"{environment}/bin/tool"], env={}) == b"tool 1\n"
    spawn("run", "--", "python", "-c", "import hidden, tool")


TESTS = """
components.a = {}
environment.variables.WORD = "one"
[[tests]]
name = "word"
run = 'test -z "$(ls -A)"; echo "$WORD" | tee -a "$COUNTER"'
expect = "one"
[[tests]]
name = "kernel"
gpu = true
run = "false"
"""


@pytest.fixture
def tested(lab, monkeypatch):
    monkeypatch.setattr(machine, "has_gpu", lambda: False)
    monkeypatch.setenv("COUNTER", str(lab.folder / "counter"))
    lab.recipe(TESTS)
    return lab


def statuses(outcome):
    return {test["name"]: test["status"] for test in outcome.json["tests"]}


def test_tests_run_once_per_environment_and_a_gpu_test_is_never_passed_unrun(tested, monkeypatch):
    for _ in range(2):
        assert statuses(tested.realize()) == {"word": "passed", "kernel": "not run"}
    assert (tested.folder / "counter").read_text() == "one\n"
    monkeypatch.setattr(machine, "has_gpu", lambda: True)
    assert statuses(tested.cli("test", "--json", code=1)) == {"word": "passed", "kernel": "failed"}
    assert (tested.folder / "counter").read_text() == "one\none\n"


def test_a_failed_test_leaves_the_old_environment_current(tested):
    tested.realize()
    tested.edit("recipes/demo.toml", 'WORD = "one"', 'WORD = "two"')
    for _ in range(2):
        assert "'one'" in tested.realize(code=1, error="test-failed").err
    tested.cli("test", code=1, error="test-failed")
    old = spawn("run", "--", "printenv", "WORD")
    assert old.out == "one\n"
    assert "stale" in old.err
    assert spawn("run", "--generation", "2", "--", "printenv", "WORD").out == "two\n"


def test_a_test_that_hangs_is_ended(lab):
    lab.recipe('components.a = {}\ntests = [{ name = "slow", run = "sleep 600", timeout = 1 }]')
    assert "1 s" in lab.realize(code=1, error="test-failed").err


def test_run_exits_as_its_command_does_and_with_125_for_itself(lab):
    lab.recipe("components.a = {}")
    assert (
        "tfrecipe realize recipes/demo.toml" in spawn("run", "--", "true", code=125, error="not-realized").err
    )
    assert not (lab.folder / "locks").exists()
    lab.realize()
    assert (
        spawn("run", "--", "sh", "-c", 'echo "$@"; exit 3', "sh", "--json", "--", code=3).out == "--json --\n"
    )
    spawn("run", "--", "sh", "-c", "kill -TERM $$", code=-signal.SIGTERM)
    spawn("run", "--", "no-such-program", code=125, error="no-command")
