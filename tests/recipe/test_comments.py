"""An edit of a recipe changes its own lines, and no others."""

import re
import tomllib
from pathlib import Path

import pytest

from tests.support.lab import REPOSITORY
from tfrecipe.errors import InputError
from tfrecipe.recipe.editor import Editor

TEXT = """\
# head
[components]
x = "1"  # own
# about y
y.pypi = [
  # about one
  "one",  # first
  # about two
  "two", "three",  # shared
  # "four",
]

# about b
[components.b]
build.run = '''
# no comment
[no.table]
'''

# about c
[components.c]
url = "u#1"  # mirror
# size = 1

# about the tests
[tests.t]
run = "true"
# the end
"""
B = "[components.b]\nbuild.run = '''\n# no comment\n[no.table]\n'''\n"
URL = 'url = "u#1"  # mirror\n'
EDITS = {
    "table": (lambda editor: editor.data["components"].pop("b"), {B: ""}),
    "last-component": (lambda editor: editor.data["components"].pop("c"), {f"[components.c]\n{URL}": ""}),
    "last-table": (lambda editor: editor.data.pop("tests"), {'[tests.t]\nrun = "true"\n': ""}),
    "key": (lambda editor: editor.data["components"].pop("x"), {'x = "1"  # own\n': ""}),
    "value": (lambda editor: editor.update("x", {"version": "2"}), {'x = "1"': 'x = "2"'}),
    "new-key": (lambda editor: editor.update("c", {"size": 5}), {URL: f"{URL}size = 5\n"}),
    "renamed": (
        lambda editor: editor.update("c", {"urls": ["a", "b"]}),
        {'url = "u#1"': 'urls = ["a", "b"]'},
    ),
    "item": (lambda editor: editor.update("y", {"pypi": ["two", "three"]}), {'  "one",  # first\n': ""}),
    "item-of-two": (lambda editor: editor.update("y", {"pypi": ["one", "two"]}), {' "three",': ""}),
    "new-table": (
        lambda editor: editor.table("target").update(gpu="K80"),
        {"# the end\n": '# the end\n\n[target]\ngpu = "K80"\n'},
    ),
}


def comments(text):
    return re.findall(r"(?m)^\s*(#.*)", text)


@pytest.mark.parametrize(("edit", "changes"), EDITS.values(), ids=EDITS)
def test_only_the_edited_lines_change(tmp_path, edit, changes):
    (path := tmp_path / "a.toml").write_text(TEXT)
    edit(editor := Editor(path))
    expected = TEXT
    for old, new in changes.items():
        expected = expected.replace(old, new)
    assert editor.text() == expected


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("recipes/*.toml")), ids=lambda path: path.stem)
def test_no_removal_from_a_shipped_recipe_loses_a_comment(path: Path):
    whole = Editor(path)
    for name, component in whole.data.get("components", {}).items():
        # A script's own lines may start with "#" too.
        expected = [line for line in comments(path.read_text()) if line not in str(component)]
        for replacement in ({}, {name: False}):
            editor = whole.fork()
            del editor.data["components"][name]
            editor.data["components"] |= replacement
            if editor.data["components"]:
                assert comments(text := editor.text()) == expected
                assert tomllib.loads(text)["components"].keys() == editor.data["components"].keys()


def test_an_edit_made_meanwhile_is_not_overwritten(tmp_path):
    (path := tmp_path / "a.toml").write_text(TEXT)
    (editor := Editor(path)).update("x", {"version": "2"})
    path.write_text(TEXT + "# mine\n")
    with pytest.raises(InputError) as failure:
        editor.save()
    assert (failure.value.code, path.read_text()) == ("bad-recipe", TEXT + "# mine\n")
