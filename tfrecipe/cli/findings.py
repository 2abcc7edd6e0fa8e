"""What `doctor` and `inspect` print alike."""

from collections.abc import Sequence

from tfrecipe.catalog.model import REFUSE
from tfrecipe.catalog.rules import Finding
from tfrecipe.cli.output import print_json
from tfrecipe.errors import CheckError


def print_rows(rows: Sequence[tuple[str, str]]) -> None:
    """Rows with no text are left out."""
    width = max(len(label) for label, text in rows if text) + 2
    for label, text in rows:
        if text:
            print(label.ljust(width) + text.replace("\n", "\n" + " " * width))


def print_findings(findings: Sequence[Finding], remarks: Sequence[str] = ()) -> None:
    for finding, remark in zip(findings, remarks or [""] * len(findings), strict=True):
        print(f"\n{finding.level}{remark}: {finding.headline}\n  fix: {finding.fix}")


def conclude(result: object, verdict: str | None, refusal: str, as_json: bool) -> None:
    if verdict == REFUSE:
        raise CheckError("refused", refusal, result=result)
    if as_json:
        print_json(result)
