import pytest

from tests.support.lab import spawn
from tfrecipe.cli.tasks import stamp_name
from tfrecipe.stamps import find_stamp

TASKS = """
[components]
data.path = "../data"

[tasks]
show = '''printf '<%s>' | awk '{ print $1 }' >/dev/null; printf '[%s]'  # a remark'''
placed = 'echo "$2-$1" end'
where = { run = 'echo "$PWD $INIT_CWD $FILE"; cat "$deps/data/file"', cwd = "../data", variables.FILE = "$HOME" }
first = "echo first"
second = { run = "echo second", depends_on = "first" }
both = { depends_on = ["second", "first", "show"], description = "All of it" }
fails = "exit 7"
after = { run = "echo after", depends_on = "fails" }
"""


@pytest.fixture
def project(lab):
    lab.write("data/file", "content")
    lab.recipe(TASKS)
    lab.realize()
    return lab


def test_arguments_reach_the_task_as_they_were_typed_with_and_without_a_stamp(project):
    words = ["--help", "a b", "$HOME;", "", "--", "--generation"]
    expected = "".join(f"[{word}]" for word in words)
    assert spawn("run", "demo", "show", *words).out == expected
    assert spawn("run", "show", "--", *words).out == expected
    assert spawn("run", "--generation", "1", "demo", "placed", "a", "b").out == "b-a end\n"
    assert find_stamp(stamp_name(["run", "show"])).is_valid()
    assert spawn("run", "show", *words).out == expected
    project.edit("recipes/demo.toml", "[%s]", "(%s)")
    edited = spawn("run", "show", "x")
    assert (edited.out, edited.err) == ("(x)", "")


def test_a_task_has_its_folder_its_variables_and_its_dependencies(project):
    said = spawn("run", "demo.toml", "where", cwd=project.folder / "recipes").out
    assert said == f"{project.folder}/data {project.folder}/recipes $HOME\ncontent"
    assert spawn("run", "both", "x").out == "first\nsecond\n[x]"
    assert spawn("run", "after", code=7).out == ""


def test_a_missing_task_is_answered_with_the_others(project):
    assert "'second'" in project.cli("run", "demo", "secnod", error="usage").err
    assert "'second'" in project.cli("run", "secnod", "--fast", error="usage").err
    project.cli("run", "dmeo", "--", "true", error="no-recipe")
    assert "All of it" in project.cli("run", "demo", error="usage").err


@pytest.mark.parametrize(
    "task", ['x = ""', 'x.depends_on = "y"', 'x.depends_on = "x"', "x = 1", 'x.cmd = "true"']
)
def test_an_invalid_task_is_reported_with_its_line(lab, task):
    lab.recipe(f"[components]\n[tasks]\n{task}")
    assert "demo.toml:3" in lab.cli("run", "x", "--fast", error="bad-recipe").err
