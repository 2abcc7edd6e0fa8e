"""The measured matrix: its search, the bounds that its runs give, and what the manual and `explain` make of them."""

import io

import pytest

from benchmarks.matrix import probe, search, table
from tfrecipe.catalog.family import family, released_on
from tfrecipe.catalog.loader import Catalog, load_catalog
from tfrecipe.catalog.matrix import Matrix, Run, load_matrix
from tfrecipe.catalog.model import CatalogFile
from tfrecipe.catalog.rules import check_rules, verdict_of
from tfrecipe.catalog.stack import Stack
from tfrecipe.diagnose.logs.matcher import explain_log
from tfrecipe.diagnose.logs.measured import measured_diagnoses


def run(version, failed="", line="", python="3.8", project="keras"):
    return Run(tensorflow="2.6.1", python=python, project=project, version=version, failed=failed, line=line)


def verdict(runs, **versions):
    catalog = Catalog([CatalogFile(format=1, rule=tuple(Matrix(runs).rules()))])
    return verdict_of(check_rules(Stack(versions={"tensorflow": "2.6.0", **versions}), catalog))


@pytest.mark.parametrize("first_failing", range(21))
def test_the_search_ends_on_both_sides_of_the_bound(first_failing):
    tried = []

    def works(version):
        tried.append(int(version))
        return None if version == "7" else int(version) < first_failing

    search.find_bound([str(number) for number in range(20)], works)
    installable = [number for number in range(20) if number != 7]
    below, above = (
        [n for n in installable if n < first_failing],
        [n for n in installable if n >= first_failing],
    )
    assert {*below[-1:], *above[:1]} <= set(tried)
    assert len(tried) <= 8


@pytest.mark.parametrize(
    ("keras", "expected"),
    [
        ("2.0", "warn"),
        ("2.4.0", "warn"),
        ("2.5.0", "ok"),
        ("2.6.9", "ok"),
        ("2.7.0", "refuse"),
        ("3.1", "refuse"),
    ],
)
def test_the_nearest_failures_are_the_bounds(keras, expected):
    runs = [
        run("2.4.3", "AutoGraph"),
        run("2.6.0"),
        run("2.7.1", "import tf.keras"),
        run("2.9.0", "AutoGraph"),
    ]
    assert verdict(runs, keras=keras) == expected
    assert verdict(runs, keras=keras, tensorflow="2.7.0") == "ok"


def test_a_failure_with_one_python_is_not_held_against_another_that_passed():
    runs = [run("2.6.0"), run("2.7.0", "AutoGraph"), run("2.7.0", python="3.9")]
    verdicts = [verdict(runs, tensorflow="2.6.1", keras="2.7.0", python=python) for python in ("3.8", "3.9")]
    assert verdicts == ["warn", "ok"]


def test_only_a_line_that_points_at_one_companion_becomes_a_diagnosis():
    runs = [
        run("2.7.0", "x", "TypeError: a bytes-like object is required"),
        run("2.8.0", "x", "ModuleNotFoundError: No module named 'keras'"),
        run("2.9.0", "x", "ImportError: Keras requires TensorFlow 2.9 or higher"),
        run("3.0.0", "x", "ImportError: tensorflow is broken"),
        run("3.0.0", "x", "ImportError: tensorflow is broken", project="h5py"),
    ]
    lines = [row["lines"] for row in measured_diagnoses(Matrix(runs))]
    assert lines == [["Keras requires TensorFlow * or higher"]]


@pytest.mark.parametrize(
    ("project", "code"), [("keras", "companion-mismatch"), ("other", "api-of-other-release")]
)
def test_explain_blames_a_companion_for_its_measured_line_only_if_it_raised_it(project, code):
    (line,) = [r.line for r in load_matrix().runs if (r.tensorflow, r.version) == ("1.15.2", "2.11.0")]
    log = f'Traceback (most recent call last):\n  File "/e/site-packages/{project}/backend.py", line 1\n{line}\n'
    assert [found.code for found in explain_log(io.BytesIO(log.encode())).errors] == [code]


def test_no_rule_refuses_what_was_measured_to_work():
    for passed in (r for r in load_matrix().runs if not r.failed):
        versions = {"tensorflow": passed.tensorflow, "python": passed.python, passed.project: passed.version}
        assert not check_rules(Stack(versions=versions)), passed


def test_the_data_the_probes_and_the_manual_agree():
    assert table.render(load_matrix()) in table.PAGE.read_text()
    assert f"the {len(family())} projects" in table.PAGE.read_text()
    assert all(member.library or hasattr(probe, name.replace("-", "_")) for name, member in family().items())
    assert [r for r in load_catalog().wheel_releases() if not released_on(r)] == []
