import pkgutil
import re

import pytest

from tests.support.lab import spawn
from tests.support.manual import commands_in
from tests.support.registries import wheel
from tfrecipe.cli import commands
from tfrecipe.cli.parser import COMMANDS, parse
from tfrecipe.errors import InputError


def test_the_help_lists_every_command_but_slurms_within_80_columns():
    text = spawn("--help").out.partition("examples:")[0]
    modules = {found.name.rstrip("_") for found in pkgutil.iter_modules(commands.__path__)}
    assert set(re.findall(r"^  (\w+)  ", text, re.MULTILINE)) == modules - {"job"}
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_examples_that_it_accepts(command, capsys):
    with pytest.raises(SystemExit):
        parse([command, "--help"])
    examples = commands_in(capsys.readouterr().out.partition("examples:")[2])
    assert {words[0] for words in examples} == {command}
    for words in examples:
        parse(words)


@pytest.mark.parametrize(
    ("words", "advice"), [(["relize"], "did you mean 'realize'?"), (["--json", "list"], "comes first")]
)
def test_a_misplaced_or_misspelt_command_is_explained(lab, words, advice):
    assert advice in lab.cli(*words, code=2, error="usage").err


def test_flags_may_stand_between_the_arguments():
    arguments = parse(["bundle", "lab", "--outputs", "lab.bundle"])
    assert (arguments.recipe, arguments.file, arguments.outputs) == ("lab", "lab.bundle", True)
    assert parse(["check", "cuda=9.1", "--gpu", "K80", "gcc=6"]).words == ["cuda=9.1", "gcc=6"]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("words", [["-U", "a=1"], ["a=1", "--gpus", "K80"]])
def test_an_unknown_flag_is_bad_usage(command, words):
    with pytest.raises(InputError):
        parse([command, *words])


def test_a_tilde_that_no_shell_expanded_is_the_home(lab, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("TFRECIPE_SANDBOX", "off")
    lab.write("a-1-py3-none-any.whl", wheel("a", "1"))
    lab.recipe('components.a = { path = "../a-1-py3-none-any.whl", build.run = "cp *.whl $out" }')
    lab.recipe('components.a.path = "../a-1-py3-none-any.whl"', "plain")
    lab.realize("demo", "--out=~/wheels")
    lab.cli("export", "demo", "--format=lmod", "--output=~/demo.lua")
    lab.cli("cache", "keygen", "~/key")
    lab.cli("cache", "push", "demo", "--to=~/cache", "--key=~/key", "--unsandboxed")
    lab.cli("bundle", "plain", "~/plain.bundle")
    lab.cli("init", "tensorflow=1.8", "--gpu=K80", "--name=~/new.toml")
    written = {"wheels", "demo.lua", "key", "cache", "plain.bundle", "new.toml"}
    assert written <= {path.name for path in home.iterdir()}
    assert not (lab.folder / "~").exists()
    lab.cli("export", "demo", "--format=lmod", "--output=./~/demo.lua")
    assert (lab.folder / "~/demo.lua").is_file()
