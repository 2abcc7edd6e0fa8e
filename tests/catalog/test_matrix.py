"""The measured matrix: its search, the bounds that its runs give, and what the manual and `explain` make of them."""

import io
from itertools import product

import attrs
import pytest

from benchmarks.matrix import probe, search, table
from benchmarks.matrix.packages import Packages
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


def probes_for_bound(first_failing, expected):
    tried = []

    def works(version):
        tried.append(int(version))
        return int(version) < first_failing

    search.find_bound([str(number) for number in range(20)], expected, works)
    return tried


def test_the_search_ends_on_both_sides_of_the_bound_whatever_the_guess():
    for first_failing, expected in product(range(21), repeat=2):
        tried = probes_for_bound(first_failing, expected)
        assert {first_failing - 1, first_failing} - {-1, 20} <= set(tried)
        assert len(set(tried)) == len(tried) <= (2 if expected == first_failing else 9)


def test_a_working_release_is_sought_nearest_to_the_guess_and_past_what_cannot_be_installed():
    outcomes = {"0": True, "1": None, "2": None, "3": False, "4": None, "5": False, "6": False, "7": True}
    assert search.find_working(list(outcomes), 2, outcomes.get) == 0
    assert search.find_working(list(outcomes), 4, outcomes.get) == 7
    assert search.find_working(list(outcomes)[:-1], 4, outcomes.get) is None


def test_packages_that_share_a_folder_are_linked_side_by_side(tmp_path):
    packages = Packages("3.8", tmp_path, tmp_path)
    packages.site.mkdir(parents=True)
    for folder, file in (("a-1", "google/a.py"), ("b-1", "google/b.py"), ("c-1", "google/a.py")):
        (path := tmp_path / "unpacked" / folder / file).parent.mkdir(parents=True)
        path.write_text(folder)
    assert packages.link({"a": "1", "c": "1"})
    assert not packages.link({"a": "1", "b": "1"})
    assert sorted(file.read_text() for file in packages.site.glob("google/*")) == ["a-1", "b-1"]
    assert [file.name for file in tmp_path.glob("unpacked/a-1/google/*")] == ["a.py"]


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


def test_a_point_release_that_mends_its_series_is_the_floor():
    runs = [run("2.6.1", "use keras"), run("2.6.2")]
    assert [verdict(runs, keras=version) for version in ("2.6.1", "2.6.2", "2.7")] == ["warn", "ok", "ok"]


def test_a_project_of_which_no_release_worked_is_warned_of():
    runs = [run("2.6.0", "use keras"), run("2.7.0", "use keras")]
    assert verdict(runs) == "ok"
    runs.append(attrs.evolve(run("2.9.0"), tensorflow="2.9.0"))
    verdicts = [verdict(runs, keras="2.1", tensorflow=release) for release in ("2.5", "2.6", "2.8", "2.9")]
    assert verdicts == ["ok", "warn", "warn", "ok"]
    assert verdict([*runs, run("2.1.0", python="3.9")], keras="2.1") == "ok"


def test_where_no_release_worked_one_warning_advises_another_tensorflow():
    rules = Matrix([run("2.6.0", "use keras"), run("2.7.0", "use keras")]).rules()
    catalog = Catalog([CatalogFile(format=1, rule=tuple(rules))])
    (finding,) = check_rules(Stack(versions={"tensorflow": "2.6.0", "keras": "2.7.0"}), catalog)
    assert finding.fix.startswith("Choose a TensorFlow")


def test_the_choice_is_the_release_of_tensorflows_time_and_not_the_newest_that_worked():
    runs = [attrs.evolve(run("2.6.0"), chosen=True), run("2.9.0")]
    assert Matrix(runs).choice("2.6.5", "keras") == "2.6.0"


def test_the_table_marks_only_the_ends_that_failed():
    runs = [run("2.5.0"), run("2.6.0"), run("2.7.0", "x"), run("1.0", "x", project="h5py")]
    text = table.render(Matrix(runs, [("2.6.1", "3.8", "numpy")]))
    heads, row = (line.split(" | ") for line in text.splitlines() if line.startswith(("| Tens", "| **2.6*")))
    entries = dict(zip(heads, row, strict=True))
    assert [entries[name] for name in ("keras", "h5py", "numpy", "scipy", "tf-keras")] == [
        "2.5\N{EN DASH}2.6]",
        "✗",
        "∅",
        "?",
        "",
    ]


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


def test_a_companion_with_nothing_to_install_is_warned_of_unless_another_python_ran_it():
    empty = [("1.14.0", "3.7", "tensorflow-io"), ("2.13.0", "3.11", "tensorflow-text")]
    ran = Run(tensorflow="2.13.0", python="3.8", project="tensorflow-text", version="2.13.0")
    (rule,) = Matrix([ran], empty).rules()
    assert (rule.name, rule.level) == ("measured-tensorflow-io", "warn")
    assert rule.cases == ({"tensorflow": "1.14", "tensorflow-io": ">=0"},)
