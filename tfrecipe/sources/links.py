"""Warn of symbolic links that lead out of a source, since no hash covers what is behind them."""

import os
from collections.abc import Iterable
from pathlib import Path

from tfrecipe.reporter import Reporter
from tfrecipe.text import format_list


def warn_of_outward_links(source: str, root: Path, names: Iterable[str], reporter: Reporter) -> None:
    """Warn if any of the names below `root` is a link that leaves it. `source` names it in the warning."""
    links = [name for name in names if os.path.islink(f"{root}/{name}")]
    if outward := [f"{name} -> {os.readlink(root / name)}" for name in links if _leaves(root, name)]:
        reporter.warn(
            f"{source} has links that lead out of it: {format_list(outward, 5)}. What is behind them is "
            "not locked, so a change there rebuilds nothing, and an isolated build cannot read it. "
            "Copy it into the source, or make it a component."
        )


def _leaves(root: Path, name: str) -> bool:
    target = os.readlink(root / name)
    # A link that finds its way back in does so only here, and not in the copy that is built.
    if os.path.normpath(os.path.join(os.path.dirname(name), target)).split("/")[0] in ("", ".."):
        return True
    return not Path(os.path.realpath(root / name)).is_relative_to(root.resolve())
