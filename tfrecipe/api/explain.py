"""Implement `tfrecipe explain`, and apply it automatically to a build or test that has just failed."""

import io
import sys
from pathlib import Path

from tfrecipe.diagnose.logs.matcher import Diagnosis, Explanation, explain_log
from tfrecipe.errors import InputError, TfrecipeError
from tfrecipe.text import display_path

_MAX_AUTOMATIC_DIAGNOSES = 3


def explain(log: str) -> Explanation:
    """Find the known causes of failure in a log file. The name `-` means standard input."""
    name = "standard input" if log == "-" else display_path(Path(log).absolute())
    try:
        if log == "-":
            return explain_log(sys.stdin.buffer)
        with open(log, "rb") as file:
            return explain_log(file)
    except OSError as error:
        hint = "Give the path of a log, or - for standard input."
        raise InputError("no-file", f"cannot read {name}: {error.strerror}", hint) from error
    except ValueError as error:
        raise InputError("bad-log", f"cannot read {name}: {error}", "Copy the log again.") from error


def add_diagnoses(error: TfrecipeError) -> None:
    """Attach the likeliest causes to the error of a failed build or test, as `details["diagnoses"]`."""
    if "diagnoses" in error.details:
        return
    found: list[Diagnosis] = []
    if "log" in error.details:
        try:
            found = explain(str(error.details["log"])).errors
        except InputError:
            return
    elif error.code == "test-failed":
        result = error.details.get("result")
        for test in result["tests"] if isinstance(result, dict) else getattr(result, "tests", ()):
            if test.status == "failed":
                found += explain_log(io.BytesIO(test.output.encode(errors="replace"))).errors
    else:
        return
    error.details["diagnoses"] = list({(cause.code, cause.cause): cause for cause in found}.values())[
        :_MAX_AUTOMATIC_DIAGNOSES
    ]
