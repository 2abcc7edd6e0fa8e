import tracemalloc
from itertools import pairwise

import pytest

from tfrecipe import limits
from tfrecipe.lockfile.io import read_lock

MANY = 10_000


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#" * (limits.RECIPE_BYTES + 1), "larger than 16 MiB"),
        ("a = " + "[" * 100_000, "nested more than 32"),
        ("a = " + "{b = " * 40 + "1" + "}" * 40, "nested more than 32"),
        ("a." * 100_000 + "a = 1", "nested more than 32"),
        ("[" + '"a" . ' * 100_000 + "a]", "nested more than 32"),
        ("a = " + "9" * 5000, "too long"),
    ],
    ids=range(6),
)
def test_a_recipe_past_a_limit_is_refused_in_little_memory(lab, text, words):
    lab.recipe(text.encode())
    tracemalloc.start()
    try:
        assert words in lab.cli("lock", code=2, error="bad-recipe").err
        assert tracemalloc.get_traced_memory()[1] < 3 * limits.RECIPE_BYTES
    finally:
        tracemalloc.stop()


def test_too_many_components(lab, monkeypatch):
    monkeypatch.setattr(limits, "COMPONENTS", 2)
    lab.recipe("[components]\na = {}\nb = {}\nc = {}")
    assert "2 components" in lab.cli("lock", code=2, error="bad-recipe").err


def test_extends_has_a_depth(lab):
    for number in range(limits.INCLUDE_DEPTH):
        lab.recipe(f'extends = "r{number + 1}"', f"r{number}")
    lab.recipe("[components.a]", f"r{limits.INCLUDE_DEPTH}")
    lab.cli("lock", "r1")
    assert "32 recipes" in lab.cli("lock", "r0", code=2, error="bad-recipe").err


def test_requirements_files_are_read_once_each_and_have_a_depth(lab):
    for number in range(limits.INCLUDE_DEPTH):
        lab.write(f"{number}.txt", f"-r {number + 1}.txt\n" * 3)
    lab.write(f"{limits.INCLUDE_DEPTH}.txt", "six")
    lab.recipe('[components]\nlibs.requirements = "../1.txt"')
    lab.cli("lock", code=2, error="no-python")
    lab.edit("recipes/demo.toml", "1.txt", "0.txt")
    assert "32 files" in lab.cli("lock", code=2, error="bad-recipe").err


def test_only_the_first_faults_are_told(lab):
    lab.recipe("[components]\n" + "".join(f'n{number}.needs = "x{number}"\n' for number in range(300)))
    error = lab.cli("lock", "--json", code=2).json["error"]
    assert error["message"].startswith("at least 100 faults")
    assert len(error["faults"]) == 100


def test_ten_thousand_components_lock_as_a_chain_that_is_also_wide(lab):
    names = [f"n{number}" for number in range(MANY)]
    chain = "".join(f'{name}.needs = "{need}"\n' for need, name in pairwise(names))
    lab.recipe(f"[components]\nn0 = {{}}\n{chain}all.needs = {names}\n")
    lab.cli("lock")
    lock = read_lock(lab.folder / "locks/demo.lock")
    assert lock.components["n9999"].needs == ("n9998",)
    assert len(lock.components["all"].needs) == MANY
