"""Print results and errors. Results go to stdout; errors, warnings and progress go to stderr."""

import json
import sys
from pathlib import Path
from typing import Any

from tfrecipe.errors import TfrecipeError


def print_json(value: object) -> None:
    """Print a value as JSON. It may contain paths and attrs instances."""
    print(json.dumps(value, indent=2, default=_to_json_value))


def _to_json_value(value: Any) -> Any:
    import attrs

    if isinstance(value, Path):
        return str(value)
    return attrs.asdict(value, recurse=False, filter=lambda field, _: field.metadata.get("json", True))


def print_error(error: TfrecipeError, as_json: bool) -> None:
    """Print an error with its causes and hint to stderr, and as JSON to stdout if requested.

    In JSON, the partial result in `details["result"]` keeps its usual keys, beside `error`.
    """
    sys.stdout.flush()  # so that results precede the error when both streams go to one file
    print(f"error: {error.message}", file=sys.stderr)
    for diagnosis in _diagnoses(error):
        print(f"cause: {diagnosis.cause} [{diagnosis.code}]\nfix: {diagnosis.fix}", file=sys.stderr)
    if error.hint:
        print("hint: " + error.hint.replace("\n", "\n      "), file=sys.stderr)
    if as_json:
        details = dict(error.details)
        result = details.pop("result", {})
        described = {"code": error.code, "message": error.message, "hint": error.hint, **details}
        print_json({**(result if isinstance(result, dict) else _to_json_value(result)), "error": described})


def _diagnoses(error: TfrecipeError) -> Any:
    """Return the likely causes of a failed build or test, whichever command ran it."""
    if "log" in error.details or error.code == "test-failed":
        from tfrecipe.api.explain import add_diagnoses

        add_diagnoses(error)
    return error.details.get("diagnoses", ())
