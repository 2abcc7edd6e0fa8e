import shlex
import tomllib

import pytest

from tests.support.binaries import wheel_of
from tfrecipe.catalog.gpus import cards
from tfrecipe.catalog.loader import load_catalog
from tfrecipe.catalog.routes import routes_for
from tfrecipe.catalog.stack import Stack


def offers(findings):
    return {offer["route"]: offer["command"] for finding in findings for offer in finding["routes"]}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            "tensorflow=1.15 --prebuilt --gpu A100",
            {"nvidia-tensorflow": "1.15.5", "compat-v1": "2.15.1", "cpu": "1.15.5"},
        ),
        ("tensorflow=1.8 --gpu H100", {"nvidia-tensorflow": "1.15.5", "compat-v1": "2.16.2", "cpu": "1.8.0"}),
        ("tensorflow=1.13 --prebuilt --gpu A100 --gpu B200", {"compat-v1": "2.21.0", "cpu": "1.13.2"}),
        ("tensorflow=1.13 --prebuilt --gpu 'GTX 680'", {"wheel": "1.4.1", "cpu": "1.13.2"}),
        (
            "tensorflow=2.3 --prebuilt --compute 8.0",
            {"wheel": "2.4.4", "conda-forge": "2.14.0", "cpu": "2.3.4"},
        ),
        (
            "tensorflow=2.20 --prebuilt --gpu 5090",
            {"wheel": "2.21.0", "conda-forge": "2.19.1", "cpu": "2.20.0"},
        ),
        (
            "tensorflow=2.22 --prebuilt --gpu B200",
            {"wheel": "2.21.0", "conda-forge": "2.19.1", "cpu": "2.22.0"},
        ),
    ],
)
def test_a_refusal_offers_commands_that_write_accepted_recipes(lab, words, expected):
    offered = offers(lab.cli("check", "--json", *shlex.split(words), code=1).json["findings"])
    written = {}
    for route, command in offered.items():
        written[route] = lab.cli(*shlex.split(command)[1:], "--name", route, "--json").json["stack"][
            "tensorflow"
        ]
        assert lab.cli("check", route, "--json").json["verdict"] != "refuse"
        recipe = tomllib.loads((lab.folder / f"recipes/{route}.toml").read_text())
        assert any(test["gpu"] for test in recipe["tests"]) == ("caution" in recipe) == (route != "cpu")
    assert written == expected


@pytest.mark.parametrize("release", ["1.3.1", "1.15", "2.3", "2.20"])
def test_every_card_has_a_route_and_each_since_maxwell_one_that_uses_it(release):
    catalog = load_catalog()
    for capability, name in {capability: name for name, capability in cards().items()}.items():
        stack = Stack(versions={"tensorflow": release}, cards=(catalog.card(name),))
        *on_gpu, last = routes_for(stack, catalog)
        assert last.name == "cpu"
        assert on_gpu or float(capability) < 5, name


def test_a_recipes_conflict_names_the_routes(lab):
    lab.recipe('target.gpus = ["A100"]\ncomponents.tensorflow = { version = "1.15", prebuilt = true }')
    refused = lab.cli("lock", "--json", "--offline", code=3, error="stack-conflict").json["error"]
    assert offers(refused["findings"])["nvidia-tensorflow"] in refused["hint"]


def test_a_route_that_does_not_fit_is_refused_and_writes_nothing(lab):
    words = ["init", "--gpu", "B200", "--route"]
    lab.cli(*words, "nvidia-tensorflow", "tensorflow=1.15", code=3, error="no-route")
    lab.cli(*words, "wheel", code=2, error="usage")
    lab.cli(*words, "conda-forge", "tensorflow=2.20", "cuda=13", code=2, error="usage")
    assert not (lab.folder / "recipes").exists()


def test_nvidias_fork_locks_with_its_own_numpy_and_not_for_blackwell(lab):
    """The wheel is a stand-in, and its requirements are the real ones."""
    lab.cli("init", "tensorflow=1.15", "--gpu", "A100", "--route", "nvidia-tensorflow", "--name", "demo")
    url = tomllib.loads((lab.folder / "recipes/demo.toml").read_text())["components"]["tensorflow"]["url"]
    wheel = wheel_of(lab.folder / "nvidia_tensorflow-1.15.5-cp38-cp38-linux_x86_64.whl", {})
    lab.edit("recipes/demo.toml", url, wheel.as_uri())
    lab.cli("lock")
    stack = lab.cli("check", "--json").json["stack"]
    assert stack["numpy"][:4] in ("1.22", "1.23")
    assert (stack["cuda"][:2], stack["cudnn"][:1]) == ("12", "8")
    refused = lab.cli("check", "demo", "--gpu", "5090", "--json", code=1).json["findings"]
    assert "fork-predates-card" in {finding["rule"] for finding in refused}
