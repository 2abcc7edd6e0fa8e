"""Finds one option per role that no rule refuses. Pure: the same question always has the same answer."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import attrs

from tfrecipe.catalog.loader import Catalog
from tfrecipe.catalog.model import REFUSE, WARN, File, Rule
from tfrecipe.catalog.providers import CondaProvider, Image
from tfrecipe.catalog.rules import applies, breaks
from tfrecipe.catalog.stack import COMPILED, COMPONENT_OF, GPU, WHEEL, Stack
from tfrecipe.catalog.version_ranges import span


@attrs.frozen(kw_only=True, eq=False)
class Candidate:
    """One way to fill a role. `said` is what it tells the rules. `supply` is None for a given source."""

    version: str | None
    said: Mapping[str, str]
    supply: File | CondaProvider | Image | None = None
    # The last lock has it; or it is in a lab's own catalog.
    kept: bool = False
    own: bool = False

    def label(self, role: str) -> str:
        built_for = self.said.get(f"{role}_for_cuda")
        return f"{self.version}{f'+cuda{built_for}' if built_for else ''}"


Chosen = Mapping[str, Candidate]
# A sort key for a role's option, given the search and what it has chosen so far. Least is best.
Rank = Callable[["RoleSolver", str, Candidate, Chosen], Any]


def stack_with(base: Stack, chosen: Chosen) -> Stack:
    return base.with_versions({name: value for o in chosen.values() for name, value in o.said.items()})


class RoleSolver:
    """Roles are decided in the order of `domains`, each taking its best option that leaves a solution."""

    def __init__(
        self,
        base: Stack,
        domains: Mapping[str, Sequence[Candidate]],
        catalog: Catalog,
        waived: Collection[str] = (),
        rank: Rank | None = None,
    ) -> None:
        self.base, self.catalog, self.rank = base, catalog, rank
        self.domains = {
            role: options if rank else self._unlike(role, options) for role, options in domains.items()
        }
        # The rules that refused something.
        self.culprits: set[str] = set()
        self._rules: dict[tuple[str | None, str], list[tuple[Rule, set[str]]]] = {}
        self._tightest = ""
        self._broke: dict[tuple[object, ...], bool] = {}
        for rule in catalog.rules:
            if rule.name not in waived and applies(rule, base.traits) and self._can_fire(rule):
                scope = self._scope(rule)
                for role in scope or [None]:
                    self._rules.setdefault((role, rule.level), []).append((rule, scope))

    def _unlike(self, role: str, options: Sequence[Candidate]) -> Sequence[Candidate]:
        """The first of each class of options that no refusal tells apart. Each wheel has facts of its own."""
        if role == "tensorflow":
            return options
        classes: dict[object, Candidate] = {}
        for option in options:
            cells = tuple(
                (subject, bisect_right(points, low), bisect_left(points, high))
                for subject, text in option.said.items()
                for points in [self.catalog.boundaries.get(subject, [])]
                for low, high in span(text)
            )
            classes.setdefault(cells, option)
        return list(classes.values())

    def _can_fire(self, rule: Rule) -> bool:
        known = {None, GPU, "cuda", "cudnn", COMPILED, *self.domains, *self.base.versions}
        has_cards = self.base.cards or self.base.compiled
        return rule.limited_component in known and bool(
            has_cards or rule.subjects.isdisjoint((GPU, COMPILED))
        )

    def _scope(self, rule: Rule) -> set[str]:
        """The roles that must be chosen before a rule can be asked: one of its cases may exempt."""
        read = {COMPONENT_OF.get(subject, subject) for subject in rule.subjects}
        if WHEEL in self.base.traits and read & {GPU, "cuda", "cudnn"}:
            read.add("tensorflow")
        return read & self.domains.keys()

    def solve(self) -> dict[str, Candidate] | None:
        if not self._admits(None, {}):
            return None
        # What has one option only is known from the start, and prunes the most.
        fixed: dict[str, Candidate] = {}
        for role, options in self.domains.items():
            if len(options) == 1:
                fixed[role] = options[0]
                if not self._admits(role, fixed):
                    return None
        if self.rank:  # it may look at what the other roles can still be
            self.domains = {role: list(self._fitting(role, fixed)) for role in self.domains}
        return self._extend(fixed)

    def warnings(self, role: str, chosen: Chosen) -> int:
        return sum(1 for _ in self._broken(role, WARN, chosen))

    def _extend(self, chosen: dict[str, Candidate]) -> dict[str, Candidate] | None:
        undecided = [role for role in self.domains if role not in chosen]
        if not undecided:
            return chosen
        # The role that last ran out of options is the likeliest to do so again.
        for role in sorted(undecided, key=lambda role: (role != self._tightest, len(self.domains[role]))):
            if not any(self._fitting(role, chosen)):
                self._tightest = role
                return None
        role, rank = undecided[0], self.rank
        options = self._fitting(role, chosen)
        for option in sorted(options, key=lambda o: rank(self, role, o, chosen)) if rank else options:
            if solution := self._extend({**chosen, role: option}):
                return solution
        return None

    def _fitting(self, role: str, chosen: Chosen) -> Iterator[Candidate]:
        return (option for option in self.domains[role] if self._admits(role, {**chosen, role: option}))

    def _admits(self, role: str | None, chosen: Chosen) -> bool:
        culprit = next(self._broken(role, REFUSE, chosen), None)
        if culprit:
            self.culprits.add(culprit.name)
        return culprit is None

    def _broken(self, role: str | None, level: str, chosen: Chosen) -> Iterator[Rule]:
        for rule, scope in self._rules.get((role, level), ()):
            if scope <= chosen.keys():
                key = (id(rule), *[chosen[other] for other in scope])
                if key not in self._broke:
                    said = {name: text for other in scope for name, text in chosen[other].said.items()}
                    self._broke[key] = breaks(rule, self.base, said, self.catalog)
                if self._broke[key]:
                    yield rule
