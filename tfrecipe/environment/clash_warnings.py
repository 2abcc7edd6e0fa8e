"""Warn of the files in which one of an environment's packages has replaced another's."""

from collections import defaultdict

from tfrecipe.environment.assemble import Assembly
from tfrecipe.lockfile.pins import CondaPin, PypiPin
from tfrecipe.prefix.clashes import Claim, clashes, conda_claims, wheel_claims
from tfrecipe.reporter import Reporter
from tfrecipe.text import format_list, pluralize


def warn_of_clashes(assembly: Assembly, reporter: Reporter) -> None:
    """Warn once for each pair of packages that hold different files of one name."""
    claims: defaultdict[str, list[Claim]] = defaultdict(list)
    conda = [step for step in assembly.steps if isinstance(step.node.source, CondaPin)]
    # Components of one group share packages, whose files differ in the prefix that they name. So a file
    # counts for only one of them: the one with the fewest packages, which describes it best.
    seen: set[tuple[str, str]] = set()
    for step in sorted(conda, key=lambda step: len(step.node.packages())):
        prefix, label = assembly.prefix_of(step) or "", f"a conda package of {step.name}"
        for claim in conda_claims(step.entry, label):
            item = step.entry.manifest.get(claim.path)
            mark = (prefix, claim.path)
            if claim.package != label or not (item and item.names_deps and mark in seen):
                claims[prefix].append(claim)
            seen.add(mark)
    wheels = [step.entry for step in assembly.steps if isinstance(step.node.source, PypiPin)]
    for entry in (*wheels, *assembly.built_wheels()):
        claims[assembly.python_prefix] += wheel_claims(entry)
    manifest = assembly.entry.manifest
    for prefix, own in sorted(claims.items()):
        merged = (
            {name.removeprefix(f"{prefix}/"): item for name, item in manifest.items()} if prefix else manifest
        )
        for winner, loser, paths in clashes(own, merged):
            shown = format_list([path.rpartition("/site-packages/")[2] for path in paths], 3)
            reporter.warn(
                f"{winner} replaces {pluralize(len(paths), 'file')} of {loser} with other contents: {shown}. "
                "If they are two forms of one library, keep one; `tfrecipe why` shows what asks for each."
            )
