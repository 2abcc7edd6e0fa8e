"""Parse the arguments of `tfrecipe gc`, and run it."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping

from tfrecipe.api.gc import gc
from tfrecipe.cli.output import print_json
from tfrecipe.cli.progress import LineReporter
from tfrecipe.maintenance.gc import Limits
from tfrecipe.text import human_size, pluralize

EXAMPLES = """\
tfrecipe gc
tfrecipe gc --older-than 30d --dry-run
"""

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "": 86400, "w": 7 * 86400}
_BYTES = {"": 1, "b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `tfrecipe gc` to its parser."""
    parser.add_argument("--dry-run", action="store_true", help="only say what would be removed")
    text = "also old generations, build state and caches, last used before this: 12h, 30d, 8w; 0 for all"
    parser.add_argument("--older-than", type=_age, metavar="AGE", help=text)
    text = "also the same things, oldest first, until the store fits in this size: 500M, 20G"
    parser.add_argument("--max-size", type=_size, metavar="SIZE", help=text)
    text = "do not spare unused files that cannot be downloaded again"
    parser.add_argument("--imported", action="store_true", help=text)
    parser.add_argument(
        "--exported", action="store_true", help="do not spare old generations that exports name or led to"
    )


def _age(text: str) -> float:
    return _quantity(text, _SECONDS, "an age such as 12h, 30d or 8w")


def _size(text: str) -> int:
    return int(_quantity(text, _BYTES, "a size such as 500M or 20G"))


def _quantity(text: str, units: Mapping[str, int], expected: str) -> float:
    found = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?([a-z]*)", text.lower())
    if not found or found[2] not in units:
        raise ArgumentTypeError(f"'{text}' is not {expected}")
    return float(found[1]) * units[found[2]]


def execute(arguments: Namespace) -> None:
    """Collect the store's garbage, and print what was or would be removed."""
    limits = Limits(
        older_than=arguments.older_than,
        max_size=arguments.max_size,
        imported=arguments.imported,
        exported=arguments.exported,
    )
    reporter = LineReporter()
    result = gc(limits, arguments.dry_run, reporter)
    if limits.max_size is not None and result.remaining > limits.max_size:
        reporter.warn(
            f"the store cannot go below {human_size(result.remaining)}: the rest is current, in use or spared"
        )
    if arguments.json:
        print_json(result)
        return
    for item in result.removed:
        print(f"{human_size(item.size):>9}  {item.kind:<10}  {item.path}")
    verb = "Would remove" if arguments.dry_run else "Removed"
    sizes = f"{human_size(result.freed)}, leaving {human_size(result.remaining)}"
    print(f"{verb} {pluralize(len(result.removed), 'item')}, {sizes}.")
