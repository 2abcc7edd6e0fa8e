"""Chooses TensorFlow's release by pins, era, README and date, and fits it to the cards."""

from collections import Counter
from collections.abc import Sequence
from datetime import date

import attrs
from packaging.version import Version

from tfrecipe.adoption.availability import Availability
from tfrecipe.adoption.code import Sign
from tfrecipe.adoption.decisions import Decisions
from tfrecipe.adoption.declaration import Dependency
from tfrecipe.adoption.draft import Tensorflow
from tfrecipe.adoption.evidence import Evidence
from tfrecipe.adoption.facts import facts
from tfrecipe.adoption.python_choice import admits, known_pythons
from tfrecipe.catalog.gpus import Card
from tfrecipe.catalog.loader import Catalog
from tfrecipe.catalog.model import REFUSE
from tfrecipe.catalog.routes import routes_for
from tfrecipe.catalog.rules import check_rules
from tfrecipe.catalog.stack import OFFICIAL, WHEEL, Stack
from tfrecipe.catalog.version_ranges import overlap, within
from tfrecipe.versions import numbers

_USERS = ("tensorflow", "keras", "tflearn", "tensorlayer", "tensorpack", "sonnet", "tf_slim", "tf_keras")


def choose_release(
    evidence: Evidence, catalog: Catalog, availability: Availability, decisions: Decisions
) -> str | None:
    """Return the release that the code was written for, or None if the repository does not use TensorFlow."""
    declared = [d for d in evidence.dependencies if d.name in facts().tensorflow_projects]
    if not declared and not evidence.uses(_USERS):
        return None
    choice = _Choice(catalog, decisions)
    signs = evidence.code.signs
    if evidence.bumped_by_bot:
        choice.by_era(signs)
    for dependency in declared:
        choice.by_bounds(dependency)
    for python in (d for d in evidence.dependencies if d.name == "python"):
        choice.by_python(python)
    for cuda in (d for d in evidence.dependencies if d.name == "cudatoolkit" and d.pin):
        choice.by_cuda(cuda)
    if not evidence.bumped_by_bot:
        choice.by_era(signs)
    if evidence.python_2:
        choice.by_python(Dependency(name="python", bounds="<3", where=evidence.python_2))
    if not any(dependency.pin for dependency in declared):
        named = [d for d in evidence.elsewhere if d.name in facts().tensorflow_projects and d.bounds]
        choice.by_mention(named[:1])
        choice.by_mention([d for d in evidence.readme if d.name == "tensorflow"])
    return choice.by_date(evidence.day, availability)


class _Choice:
    """Narrows the official releases by one piece of evidence after another. None may leave nothing."""

    def __init__(self, catalog: Catalog, decisions: Decisions) -> None:
        self.catalog, self.decisions = catalog, decisions
        self.releases = sorted(catalog.wheel_releases(), key=numbers)
        self.reasons: list[str] = []

    def _keep(self, kept: list[str], reason: str, where: str) -> None:
        if kept and kept != self.releases:
            self.releases = kept
            self.reasons.append(f"{reason} ({where})" if where else reason)

    def by_bounds(self, dependency: Dependency) -> None:
        kept = [release for release in self.releases if dependency.specifier.contains(release)]
        if not kept and dependency.pin:
            # A release candidate, a nightly or a withdrawn release stands for the nearest of its series.
            series = [r for r in self.releases if numbers(r)[:2] == numbers(dependency.pin)[:2]]
            kept = [r for r in series if numbers(r) >= numbers(dependency.pin)][:1] or series[-1:]
        if not kept:
            reason = "no official wheel meets both it and the stronger evidence"
            self.decisions.add("omitted", str(dependency), reason, dependency.where)
        self._keep(kept, f"{dependency} is declared", dependency.where)

    def by_era(self, signs: Sequence[Sign]) -> None:
        def broken(release: str) -> dict[str, Sign]:
            return {sign.file: sign for sign in reversed(signs) if not within(release, sign.releases)}

        costs = {r: sum(sign.weight for sign in broken(r).values()) for r in self.catalog.wheel_releases()}
        least = min(costs[release] for release in self.releases)
        kept = [release for release in self.releases if costs[release] == least]
        excluding = [
            s
            for r in self.releases
            if r not in kept
            for s in broken(r).values()
            if within(kept[-1], s.releases)
        ]
        if excluding:
            sign = max(Counter(excluding).items(), key=lambda row: (row[0].weight, row[1]))[0]
            self._keep(kept, f"the code uses {sign.name}", sign.where)
        if lacking := sorted(broken(kept[-1]).values(), key=lambda sign: -sign.weight):
            reason = f"TensorFlow {kept[-1]} lacks it, so {len(lacking)} of the files may fail"
            self.decisions.add("omitted", lacking[0].name, reason, lacking[0].where)

    def by_python(self, python: Dependency) -> None:
        minors = [minor for minor in known_pythons() if admits(python, minor)]
        spans = {
            release: getattr(self.catalog.wheel(release), "python", None) or ">=0"
            for release in self.releases
        }
        kept = [
            release for release in self.releases if any(within(minor, spans[release]) for minor in minors)
        ]
        self._keep(kept, f"it has a wheel for {python}", python.where)

    def by_cuda(self, cuda: Dependency) -> None:
        series = ".".join(map(str, numbers(cuda.pin or "")[:2]))
        kept = [
            r for r in self.releases if overlap(series, getattr(self.catalog.wheel(r), "cuda", None) or "0")
        ]
        self._keep(kept, f"it is built for CUDA {series}", cuda.where)

    def by_mention(self, mentions: Sequence[Dependency]) -> None:
        fitting = [m for m in mentions if any(map(m.specifier.contains, self.releases))]
        # A named series says more than a bound, or than "TensorFlow 2".
        if best := [m for m in fitting if "." in (m.pin or "")][:1] or fitting[:1]:
            kept = [release for release in self.releases if best[0].specifier.contains(release)]
            self._keep(kept, f"{best[0]} is named", best[0].where)

    def by_date(self, day: date | None, availability: Availability) -> str:
        dates = availability.first_uploads("tensorflow")
        listed = [release for release in self.releases if Version(release) in dates] or self.releases
        out = [r for r in listed if not day or (dates.get(Version(r)) or date.min) <= day]
        chosen = out[-1] if out else listed[0]
        if len(self.releases) > 1:
            self.reasons.append(
                "it is the earliest that fits"
                if not out
                else f"it was the newest on {day}"
                if day
                else "it is the newest that fits"
            )
        self.decisions.add("inferred", f"TensorFlow {chosen}", "; ".join(self.reasons))
        return chosen


def fit_to_cards(
    release: str, cards: tuple[Card, ...], evidence: Evidence, catalog: Catalog, decisions: Decisions
) -> Tensorflow:
    """Choose the build of a release for some cards, or the route that serves them where it cannot."""
    on_cpu = Tensorflow(
        release=release, project="tensorflow" if within(release, "<2.1") else "tensorflow-cpu"
    )
    named = [d for d in evidence.dependencies if d.name in facts().tensorflow_projects]
    if not cards:
        decisions.add("inferred", "the CPU build", "no card was named or found; --gpu names one")
        return on_cpu
    if named and all(dependency.name == "tensorflow-cpu" for dependency in named):
        decisions.add("inferred", "the CPU build", "the repository asks for it", named[0].where)
        return on_cpu
    stack = Stack(versions={"tensorflow": release}, traits=frozenset({OFFICIAL, WHEEL}), cards=cards)
    if not (refusals := [f for f in check_rules(stack, catalog) if f.level == REFUSE]):
        return Tensorflow(release=release, cards=cards)
    # This route would need the code to be changed, unless it is written that way already.
    needs_edits = any(not within("2", sign.releases) for sign in evidence.code.signs)
    route = next(r for r in routes_for(stack, catalog) if r.name != "compat-v1" or not needs_edits)
    reason = f"{refusals[0].headline}. {route.warning or route.summary}"
    decisions.add("changed", f"TensorFlow {release} to the route {route.name}", reason)
    if not route.wheels and not route.components:
        return attrs.evolve(on_cpu, route=route)
    return Tensorflow(release=route.release, cards=cards, route=route)
