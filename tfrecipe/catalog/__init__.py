"""Provides compatibility facts and rules, which are kept in the data files beside these modules.

To check a machine against a lock:

    catalog = loader.load_catalog(settings.catalogs)
    stack = from_lock.stack_of(lock, catalog).on_host(driver, [catalog.card("1080ti"), gpus.Card("8.6")])
    findings = rules.check_rules(stack, catalog, lock.waive)
    verdict = rules.verdict_of(findings)
"""

import tomllib
from pathlib import Path
from typing import Any


def read_data(name: str) -> dict[str, Any]:
    """Parse one of the shipped data files, named without its .toml suffix."""
    return tomllib.loads(Path(__file__).parent.joinpath(f"{name}.toml").read_text(encoding="utf-8"))
