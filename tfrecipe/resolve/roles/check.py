"""Judges a stack that is only named, whether or not the catalog has files of its versions."""

import difflib
from collections.abc import Iterator

import attrs
from packaging.utils import canonicalize_name

from tfrecipe import versions
from tfrecipe.catalog.from_lock import package_terms
from tfrecipe.catalog.gpus import Card
from tfrecipe.catalog.loader import Catalog
from tfrecipe.catalog.model import REFUSE, WARN
from tfrecipe.catalog.roles import roles
from tfrecipe.catalog.rules import Finding, check_rules
from tfrecipe.catalog.stack import COMPILED, COMPILES, GPU, OFFICIAL, SOURCE, WHEEL, Stack, cpu_traits
from tfrecipe.errors import InputError
from tfrecipe.recipe.stack_spec import Spec, StackSpec
from tfrecipe.resolve.roles import candidates
from tfrecipe.resolve.roles.conflicts import CPU, Choice, RoleProblem, explain
from tfrecipe.resolve.roles.solver import Candidate, stack_with


@attrs.frozen
class StackCheck:
    """`versions` has each range replaced by the best version in it. No rule knows the `ignored` names."""

    findings: list[Finding]
    versions: dict[str, str]
    ignored: list[str]


def check_stack_spec(words: StackSpec, catalog: Catalog) -> StackCheck:
    base, ignored = _base(words, catalog), list(_ignored(words, catalog))
    named = {name: word for name, word in words.named.items() if name in roles()}
    fixed = {
        name: candidates.explicit_candidate(name, word.version, word.for_cuda) for name, word in named.items()
    }
    as_typed = {name: str(word).removeprefix(name).lstrip("=") for name, word in words.named.items()}
    findings = check_rules(stack_with(base, fixed), catalog)
    if any(finding.level == REFUSE for finding in findings):
        return StackCheck(findings, as_typed, ignored)
    known = _Known(catalog, words)
    domains = {name: _in_range(named[name], known) or [fixed[name]] for name in sorted(named, key=_turn)}
    # Most parts meet only through the toolkit, so some CUDA must suit them all.
    meets_cuda = WHEEL in base.traits or SOURCE in base.traits
    if meets_cuda and "cuda" not in domains and "cuda" not in base.versions:
        domains["cuda"] = known["cuda"]
    question = RoleProblem(base=base, domains=domains, offers=known, needed=["cuda"], catalog=catalog)
    is_ranged = any(domains[name] != [fixed[name]] for name in named)
    if (chosen := question.search(candidates.preference if is_ranged else None).solve()) is None:
        return StackCheck(explain(question, list(_choices(words, base))).as_findings(), as_typed, ignored)
    picked = {name: chosen[name] for name in named}
    labels = {name: option.label(name) for name, option in picked.items() if option is not fixed[name]}
    findings = [*check_rules(stack_with(base, picked), catalog), *_unknown_releases(named, known)]
    return StackCheck(findings, as_typed | labels, ignored)


def _unknown_releases(named: dict[str, Spec], known: "_Known") -> Iterator[Finding]:
    """A gap between two known releases, such as CUDA 9.5. One past the newest has a rule of its own."""
    for role in sorted(named.keys() & {"cuda", "tensorflow"}):
        series = versions.numbers(versions.named_version(named[role].version or "*") or "")[:2]
        options = [
            *candidates.find_candidates(role, known.catalog),
            *(candidates.wheel_offers(known.catalog) if role == "tensorflow" else ()),
        ]
        releases = {versions.numbers(option.version or "")[:2] for option in options}
        if len(series) == 2 and series not in releases and min(releases) < series < max(releases):
            message = "no release {} {}.{} is known".format(role, *series)
            yield Finding(
                rule="unknown-release",
                level=WARN,
                components=(role,),
                message=message,
                fix="Check the version.",
            )


class _Known(dict[str, list[Candidate]]):
    def __init__(self, catalog: Catalog, words: StackSpec) -> None:
        self.catalog, self.words = catalog, words

    def __missing__(self, role: str) -> list[Candidate]:
        is_wheel = role == "tensorflow" and self.words.prebuilt
        self[role] = (
            candidates.wheel_offers(self.catalog)
            if is_wheel
            else candidates.find_candidates(role, self.catalog)
        )
        return self[role]


def _turn(role: str) -> tuple[bool, bool, str]:
    return role != "tensorflow", role != "cuda", role


def _in_range(word: Spec, known: _Known) -> list[Candidate]:
    """Nothing for a range that the catalog may have only a part of, as it has of compilers."""
    if not word.version or versions.named_version(word.version) or word.name == "gcc":
        return []
    return candidates.matching(known[word.name], word.name, word.version, word.for_cuda)


def _base(words: StackSpec, catalog: Catalog) -> Stack:
    cpu, tensorflow = words.named.get(CPU), words.named.get("tensorflow")
    traits = cpu_traits(cpu.version if cpu else None)
    if not words.prebuilt:
        traits |= {SOURCE, COMPILES}
    else:
        traits |= {OFFICIAL} if words.project == "tensorflow-cpu" else {OFFICIAL, WHEEL}
    if tensorflow and tensorflow.rev and (commit := catalog.commit(tensorflow.rev)):
        traits.update(commit.traits)
    said: dict[str, str] = {}
    for name, word in words.named.items():
        if name not in roles() and name != CPU and word.version:
            said |= package_terms(canonicalize_name(name), word.version)[0]
    if "glibc" in said:
        said["build_glibc"] = said["glibc"]
    bare = tuple(Card(capability) for capability in words.capabilities)
    # Beside named cards, capabilities say only what a build is to compile for.
    cards = (*words.cards, *bare) if words.prebuilt or not words.cards else words.cards
    compiled = () if words.prebuilt else words.capabilities
    return Stack(versions=said, traits=frozenset(traits), cards=cards, compiled=compiled)


def _ignored(words: StackSpec, catalog: Catalog) -> Iterator[str]:
    known = {*roles(), *catalog.subjects, CPU} - {GPU, COMPILED}
    for name in words.named:
        if known.isdisjoint(package_terms(canonicalize_name(name), "0")[0]) and name not in known:
            if name.lower() in (GPU, "compute", COMPILED):
                raise InputError("usage", f"{name} is no component", "Use --gpu NAME or --compute 6.1.")
            if near := difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.75):
                raise InputError("usage", f"no rule knows '{name}'; did you mean '{near[0]}'?")
            yield name


def _choices(words: StackSpec, base: Stack) -> Iterator[Choice]:
    for card in (*base.cards, *map(Card, base.compiled)):
        yield Choice(subject=card.capability, text=str(card))
    for name in sorted(words.named, key=_turn, reverse=True):
        yield Choice(subject=name, text=str(words.named[name]))
