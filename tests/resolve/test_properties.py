"""Laws of the resolver, on seeded random cases."""

import itertools
import random

import pytest

from tfrecipe.api.session import load
from tfrecipe.catalog.gpus import Card
from tfrecipe.catalog.loader import Catalog, load_catalog
from tfrecipe.catalog.model import CatalogFile, Rule
from tfrecipe.catalog.rules import check_rules, verdict_of
from tfrecipe.catalog.stack import Stack
from tfrecipe.errors import ConflictError
from tfrecipe.resolve.roles.candidates import explicit_candidate
from tfrecipe.resolve.roles.conflicts import Choice, RoleProblem, explain
from tfrecipe.resolve.roles.resolver import resolve
from tfrecipe.resolve.roles.solver import stack_with

ROLES = ("cuda", "cudnn", "gcc", "bazel")
VERSIONS = ("0.5", "0.10", "1.0", "1.1", "2.0")
WISHES = {
    "tensorflow": ["1.8", "1.13", ">=1.10,<2", "2.4", ">=2.5,<2.12", "2.15"],
    "cuda": ["9.0", "10", ">=9", ">=11,<12", "12.2"],
    "cudnn": ["7", ">=7.5", "8"],
    "driver": ["390", "470", ">=410", "535"],
    "bazel": [">=0.10", ">=3"],
    "python": ["3.6", ">=3.7"],
}


def small_question(chance):
    def span():
        return chance.choice([">=", "<", "<=", "!=", ""]) + chance.choice(VERSIONS)

    def rule(index):
        limited, *others = chance.sample([*ROLES, "gpu"], 3)
        cases = [
            {
                **{name: span() for name in others[: chance.randint(1, 2)]},
                **({"needs": span()} if chance.random() < 0.8 else {}),
            }
            for _ in range(chance.randint(1, 3))
        ]
        level = chance.choice(["refuse", "refuse", "warn"])
        return Rule(
            name=f"r{index}", level=level, limits=limited, cases=tuple(cases), reason="", fix="", source=""
        )

    catalog = Catalog([CatalogFile(format=1, rule=tuple(map(rule, range(8))))], shipped=False)
    offers = {role: [explicit_candidate(role, version) for version in VERSIONS] for role in ROLES}
    domains = {role: chance.sample(offers[role], chance.randint(1, 3)) for role in ROLES}
    return RoleProblem(
        base=Stack(cards=(Card(chance.choice(VERSIONS)),)), domains=domains, offers=offers, catalog=catalog
    )


def by_brute_force(question):
    for options in itertools.product(*question.domains.values()):
        chosen = dict(zip(question.domains, options, strict=True))
        if verdict_of(check_rules(stack_with(question.base, chosen), question.catalog)) != "refuse":
            return chosen
    return None


def test_on_small_catalogs_the_search_agrees_with_brute_force():
    outcomes = []
    for seed in range(300):
        question = small_question(random.Random(seed))
        expected = by_brute_force(question)
        assert question.search().solve() == expected, seed
        assert question.search(lambda *_: 0).solve() == expected, seed
        outcomes.append(expected is None)
    assert 50 < sum(outcomes) < 250


def test_every_choice_of_a_conflict_is_needed_for_it():
    questions = [small_question(random.Random(seed)) for seed in range(100)]
    for question in [question for question in questions if by_brute_force(question) is None]:
        conflict = explain(question, [Choice(subject=role, text=role) for role in ROLES])
        core = question
        for innocent in set(ROLES) - {choice.subject for choice in conflict.choices}:
            core = core.without(innocent)
        assert conflict.findings
        assert by_brute_force(core) is None
        assert all(by_brute_force(core.without(choice.subject)) is not None for choice in conflict.choices)


def test_each_solution_satisfies_every_shipped_rule(lab):
    solved = 0
    for seed in range(24):
        chance = random.Random(seed)
        lines = [
            f'{role}.version = "{chance.choice(WISHES[role])}"'
            for role in ["tensorflow", *chance.sample([*WISHES][1:], 1)]
        ]
        lines.append(f"tensorflow.prebuilt = {chance.choice(['true', 'false'])}")
        card = chance.choice(["K80", "1080", "V100", "T4", "A100"])
        recipe = load(lab.recipe(f'target.gpus = ["{card}"]\n[components]\n' + "\n".join(lines)))
        try:
            stack = resolve(recipe, load_catalog()).stack
        except ConflictError:
            continue
        solved += 1
        assert verdict_of(check_rules(stack)) != "refuse", seed
    assert solved > 8


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_tables_never_changes_a_resolved_lock(lab, seed):
    chance = random.Random(seed)
    wishes = {"cuda": chance.choice([">=9,<11", "10", "9"]), "cudnn": "7", "driver": ">=410", "bazel": "0.19"}
    tables = [f'[components.{role}]\nversion = "{wanted}"\n' for role, wanted in wishes.items()]
    tables += ['[target]\ngpus = ["K80", "1080"]\n', '[waive]\nuntested-gcc = "a"\nuntested-cuda = "b"\n']
    texts = set()
    for attempt in range(3):
        chance.shuffle(tables)
        lab.recipe("".join(tables), f"r{attempt}")
        lab.cli("lock", "--offline", f"r{attempt}")
        texts.add(lab.lock_text(f"r{attempt}"))
    assert len(texts) == 1
