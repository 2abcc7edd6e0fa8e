"""Explains why roles cannot be solved: the fewest choices that clash, the rules, and what would work."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

import attrs

from tfrecipe.catalog.loader import Catalog
from tfrecipe.catalog.model import REFUSE
from tfrecipe.catalog.routes import format_routes, with_routes
from tfrecipe.catalog.rules import Finding, check_rules
from tfrecipe.catalog.stack import NO_AVX, Stack
from tfrecipe.catalog.version_ranges import span
from tfrecipe.errors import ConflictError
from tfrecipe.resolve.roles.solver import Candidate, Rank, RoleSolver, stack_with
from tfrecipe.versions import numbers

CPU = "cpu"


@attrs.frozen(kw_only=True)
class Choice:
    """Describes something that the user chose.

    `subject` is a role, a project, "cpu", or a card's capability.
    """

    subject: str
    text: str
    place: str | None = None


@attrs.frozen(kw_only=True)
class RoleProblem:
    """Holds the inputs of the role solver, in a form that can be relaxed to explain a conflict.

    `domains` has the candidates that the user's choices allow, and `offers` all candidates of each role. The
    roles in `needed` cannot be left out.
    """

    base: Stack
    domains: Mapping[str, Sequence[Candidate]]
    offers: Mapping[str, Sequence[Candidate]]
    needed: Collection[str] = ()
    catalog: Catalog
    waived: Collection[str] = ()

    def search(self, rank: Rank | None = None) -> RoleSolver:
        """Make a solver for this problem, which prefers candidates by `rank` if given."""
        return RoleSolver(self.base, self.domains, self.catalog, self.waived, rank)

    def solvable(self) -> bool:
        """Return whether some choice of candidates breaks no refusing rule."""
        return self.search().solve() is not None

    def without(self, subject: str) -> "RoleProblem":
        """Return the problem without the user's choice about one subject."""
        base, domains = self.base, dict(self.domains)
        if subject in self.needed and subject in domains:
            domains[subject] = [*domains[subject], *self.offers[subject]]
        else:
            domains.pop(subject, None)
        freed = Stack(
            versions={name: version for name, version in base.versions.items() if name != subject},
            traits=base.traits - {NO_AVX} if subject == CPU else base.traits,
            cards=tuple(card for card in base.cards if card.capability != subject),
            compiled=tuple(capability for capability in base.compiled if capability != subject),
        )
        return attrs.evolve(self, base=freed, domains=domains)

    def waiving(self, rules: Collection[str]) -> "RoleProblem":
        """Return the problem with more rules waived."""
        return attrs.evolve(self, waived={*self.waived, *rules})


@attrs.frozen(kw_only=True)
class Conflict:
    """Describes choices that clash, the rules that they break, and the nearest versions that work."""

    choices: list[Choice]
    findings: list[Finding]
    # Per role, the nearest versions that end the clash.
    nearest: dict[str, list[str]]
    # The roles whose nearest versions leave another clash.
    partial: frozenset[str] = frozenset()

    @property
    def advice(self) -> str:
        """A sentence that names the nearest working versions, or "" if there are none."""
        ways = [
            f"{role} {' or '.join(found)}" + (", with further changes" if role in self.partial else "")
            for role, found in self.nearest.items()
        ]
        return f"The nearest that would work: {'; or '.join(ways)}." if ways else ""

    def as_findings(self) -> list[Finding]:
        """Return the findings with the advice added.

        Where several rules cause the conflict, each finding names the components of all of them.
        """
        involved = tuple(dict.fromkeys(name for finding in self.findings for name in finding.components))
        return [
            attrs.evolve(finding, components=involved, fix=f"{finding.fix} {self.advice}".strip())
            for finding in self.findings
        ]

    def error(self) -> ConflictError:
        """Make the error that shows this conflict to the user."""
        lines = [f"{choice.place}: {choice.text}" if choice.place else choice.text for choice in self.choices]
        lines += [finding.headline for finding in self.findings]
        advice = self.advice or " ".join(finding.fix for finding in self.findings)
        hint = "\n".join([advice, *format_routes(self.findings), waiver_hint(self.findings)])
        return ConflictError(
            "stack-conflict",
            "\n  ".join(["these do not go together:", *lines]),
            hint,
            choices=self.choices,
            findings=self.as_findings(),
            nearest=self.nearest,
        )


def waiver_hint(findings: Sequence[Finding]) -> str:
    """Return a sentence that tells how to waive the rule of the last finding."""
    return f'If you know better, add {findings[-1].rule} = "your reason" to the recipe\'s [waive] table.'


def explain(problem: RoleProblem, choices: Sequence[Choice]) -> Conflict:
    """Reduce an unsolvable problem to a minimal set of clashing choices.

    Earlier choices are dropped first.
    """
    core, clashing = problem, []
    for subject in dict.fromkeys(choice.subject for choice in choices):
        if (freed := core.without(subject)).solvable():
            clashing.append(subject)
        else:
            core = freed
    cures = {role: list(_nearest(problem, role)) for role in clashing if role in problem.domains}
    nearest = {role: found for role, cure in cures.items() if (found := cure or list(_nearest(core, role)))}
    asked = [candidate.versions.get("tensorflow", "") for candidate in problem.domains.get("tensorflow", ())]
    newest = {"tensorflow": max(asked, key=numbers)} if "tensorflow" in clashing and any(asked) else {}
    return Conflict(
        choices=[choice for choice in choices if choice.subject in clashing],
        findings=with_routes(list(_reasons(core)), problem.base.with_versions(newest), problem.catalog),
        nearest=nearest,
        partial=frozenset(role for role in nearest if not cures[role]),
    )


def _reasons(core: RoleProblem) -> Iterator[Finding]:
    """Yield a finding for each of a minimal set of rules, at versions that satisfy the other rules."""
    (search := core.search()).solve()
    core = core.waiving(core.catalog.rule_names - search.culprits)
    essential = []
    for name in reversed(dict.fromkeys(r.name for r in core.catalog.rules if r.name in search.culprits)):
        if core.waiving([name]).solvable():
            essential.append(name)
        else:
            core = core.waiving([name])
    for name in essential:
        chosen = core.waiving([name]).search(partial(_closest, name)).solve() or {}
        found = check_rules(stack_with(core.base, chosen), core.catalog, core.waived)
        yield next(finding for finding in found if finding.rule == name and finding.level == REFUSE)


def _closest(name: str, search: RoleSolver, role: str, candidate: Candidate, chosen: object) -> list[int]:
    """Rank candidates by closeness to a rule's bound, since a violation is clearest just past the bound."""
    rule = next(rule for rule in search.catalog.rules if rule.name == name)
    is_ceiling = rule.cases[-1].get("needs", "").startswith("<")
    sign = 1 if is_ceiling and role == rule.limited_component else -1
    return [sign * number for number in numbers(candidate.version or "")]


def _nearest(problem: RoleProblem, role: str) -> Iterator[str]:
    """Yield the closest working version below, and above, the versions that were asked for."""
    asked = [low for candidate in problem.domains[role] for low, _ in span(candidate.versions.get(role, ""))]
    known = [candidate for candidate in problem.offers[role] if candidate.version]
    ordered = sorted(known, key=lambda candidate: numbers(candidate.version or ""))
    below = [candidate for candidate in ordered if numbers(candidate.version or "") < min(asked, default=())]
    for side in (below[::-1], ordered[len(below) :]):
        others = {other: candidates for other, candidates in problem.domains.items() if other != role}
        if side and (chosen := attrs.evolve(problem, domains={role: side, **others}).search().solve()):
            yield chosen[role].label(role)
