"""Finds the routes by which code can run on cards that its own TensorFlow is refused for."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import attrs

from tfrecipe.catalog import read_data
from tfrecipe.catalog.loader import Catalog
from tfrecipe.catalog.model import REFUSE
from tfrecipe.catalog.rules import Finding, Offer, check_rules, verdict_of
from tfrecipe.catalog.stack import COMPILED, GPU, OFFICIAL, WHEEL, Stack
from tfrecipe.catalog.version_ranges import overlap, within
from tfrecipe.versions import numbers


@attrs.frozen(kw_only=True)
class Route:
    """Holds one row of routes.toml, which describes the keys. `release` is set by `routes_for`."""

    name: str
    code: str
    gpu: str = ">=0"
    wheels: str | None = None
    components: dict[str, dict[str, Any]] = attrs.Factory(dict)
    companions: Sequence[str] = ()
    variables: dict[str, str] = attrs.Factory(dict)
    summary: str
    caution: str = ""
    release: str = ""

    @property
    def warning(self) -> str | None:
        """The caution, after the summary that it refers to, or None if there is none."""
        return f"{self.summary} {self.caution}" if self.caution else None


def route_names() -> list[str]:
    """List the names of the routes, best first."""
    return list(dict.fromkeys(route.name for route in _rows()))


def routes_for(stack: Stack, catalog: Catalog) -> list[Route]:
    """List the routes that serve all of a stack's cards, for code that was written for its TensorFlow."""
    releases = sorted(catalog.wheel_releases(), key=numbers)
    asked = stack.versions.get("tensorflow", "")
    if not (own := [release for release in releases if overlap(release, asked)]):
        # A source release without a wheel, such as 1.3.1, stands for its series.
        own = [release for release in releases if numbers(release)[:2] == numbers(asked)[:2]]
    found: dict[str, Route] = {}
    for row in _rows() if own else ():
        serves = all(within(card.capability, row.gpu) for card in stack.cards)
        if row.name in found or not serves or not within(own[-1], row.code):
            continue
        if row.wheels:
            release = _nearest_wheel([r for r in releases if within(r, row.wheels)], own[-1], stack, catalog)
        else:
            release = row.components["tensorflow"]["version"] if row.components else own[-1]
        if release:
            found[row.name] = attrs.evolve(row, release=release, summary=row.summary.format(release=release))
    return list(found.values())


def with_routes(findings: Sequence[Finding], stack: Stack, catalog: Catalog) -> list[Finding]:
    """Add the routes to each refusal that is about a card and not about its driver."""

    def is_about_card(finding: Finding) -> bool:
        named = set(finding.components)
        return finding.level == REFUSE and bool(named & {GPU, COMPILED}) and "driver" not in named

    if "tensorflow" not in stack.versions or not any(map(is_about_card, findings)):
        return list(findings)
    offers = tuple(_offer(route, stack) for route in routes_for(stack, catalog))
    return [attrs.evolve(f, routes=offers) if is_about_card(f) else f for f in findings]


def format_routes(findings: Iterable[Finding]) -> Iterator[str]:
    """Yield a text for each route of some findings, once."""
    for offer in dict.fromkeys(offer for finding in findings for offer in finding.routes):
        yield f"route: {offer}"


@cache
def _rows() -> tuple[Route, ...]:
    return tuple(Route(**row) for row in read_data("routes")["route"])


def _nearest_wheel(releases: Sequence[str], own: str, stack: Stack, catalog: Catalog) -> str | None:
    """Choose the release with the fewest warnings: the nearest later one, or else the nearest earlier."""
    last_of_series = list({numbers(release)[:2]: release for release in releases}.values())
    later = [release for release in last_of_series if numbers(release) >= numbers(own)]
    earlier = [release for release in reversed(last_of_series) if release not in later]
    host = {name: version for name, version in stack.versions.items() if name == "driver"}
    warnings = {}
    for release in (*later, *earlier):
        versions = {**host, "tensorflow": release}
        wheel = Stack(versions=versions, traits=frozenset({OFFICIAL, WHEEL}), cards=stack.cards)
        if verdict_of(findings := check_rules(wheel, catalog)) != REFUSE:
            warnings[release] = len(findings)
    return min(warnings, key=warnings.__getitem__, default=None)


def _offer(route: Route, stack: Stack) -> Offer:
    asked = stack.versions["tensorflow"]
    words = ["tfrecipe", "init", f"tensorflow{'=' if asked[0].isdigit() else ''}{asked}"]
    if driver := stack.versions.get("driver"):
        words.append(f"driver{'=' if driver[0].isdigit() else ''}{driver}")
    for card in stack.cards:
        words += ["--gpu", card.name] if card.name else ["--compute", card.capability]
    command = shlex.join([*words, "--route", route.name])
    return Offer(route=route.name, summary=route.summary, caution=route.caution, command=command)
