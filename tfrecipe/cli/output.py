"""Results go to stdout; errors, warnings and progress to stderr."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from tfrecipe.errors import TfrecipeError


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=_plain))


def _plain(value: Any) -> Any:
    import attrs

    if isinstance(value, Path):
        return str(value)
    return attrs.asdict(value, recurse=False, filter=lambda field, _: field.metadata.get("json", True))


def print_error(error: TfrecipeError, as_json: bool) -> None:
    """What was achieved before the error, its `result`, keeps its usual keys beside `error`."""
    with suppress(BrokenPipeError):
        sys.stdout.flush()  # so that in one file, results come before the error
    print(f"error: {error.message}", file=sys.stderr)
    for diagnosis in _diagnoses(error):
        print(f"cause: {diagnosis.cause} [{diagnosis.code}]\nfix: {diagnosis.fix}", file=sys.stderr)
    if error.hint:
        print("hint: " + error.hint.replace("\n", "\n      "), file=sys.stderr)
    if as_json:
        details = dict(error.details)
        result = details.pop("result", {})
        described = {"code": error.code, "message": error.message, "hint": error.hint, **details}
        print_json({**(result if isinstance(result, dict) else _plain(result)), "error": described})


def _diagnoses(error: TfrecipeError) -> Any:
    """A failed build or test is explained unasked, whichever command ran it."""
    if "log" in error.details or error.code == "test-failed":
        from tfrecipe.api.explain import add_diagnoses

        add_diagnoses(error)
    return error.details.get("diagnoses", ())
