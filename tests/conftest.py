import os
import random
import shutil

import pytest

from tests.support.lab import Lab
from tests.support.registries import CondaChannel, PypiIndex
from tests.support.server import Server
from tests.support.yard import Yard
from tfrecipe.api.session import open_context
from tfrecipe.build.isolation import Isolation
from tfrecipe.files import remove_tree

# A site that reaches the registries through mirrors keeps them for the tests that use real packages.
_KEPT_SETTINGS = ("TFRECIPE_PYPI_URL", "TFRECIPE_CONDA_URL")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.get_closest_marker("services"):
        report.outcome = "failed"
        report.longrepr = f"a services test may not be skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _no_settings_of_the_user(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [
            name for name in os.environ if name.startswith("TFRECIPE_") and name not in _KEPT_SETTINGS
        ]:
            patch.delenv(name)
        for name in ("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_HOME"):
            patch.setenv(name, str(tmp_path_factory.getbasetemp() / "xdg"))
        patch.setenv("no_proxy", ",".join(filter(None, ["127.0.0.1,127.0.0.2", os.environ.get("no_proxy")])))
        yield


@pytest.fixture(scope="session")
def bubblewrap(tmp_path_factory):
    """The folder of a working bwrap, fetched once by the product itself. None where the kernel forbids it."""
    folder = tmp_path_factory.mktemp("bubblewrap")
    with open_context(folder / "none.toml", None, home=folder) as context:
        bwrap = Isolation(context).bwrap
    return bwrap and bwrap.parent


@pytest.fixture
def lab(tmp_path, monkeypatch, capfd, bubblewrap):
    """An empty project as the current folder, with a store of its own."""
    lab = Lab(tmp_path / "lab", tmp_path / "store", capfd)
    monkeypatch.chdir(lab.folder)
    monkeypatch.setenv("TFRECIPE_HOME", str(lab.store))
    if not bubblewrap:
        monkeypatch.setenv("TFRECIPE_SANDBOX", "off")
    elif not shutil.which("bwrap"):
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{bubblewrap}")
    yield lab
    remove_tree(lab.store)


@pytest.fixture
def _sandboxed(bubblewrap):
    if not bubblewrap:
        pytest.skip("this kernel forbids user namespaces")


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def pypi(server, monkeypatch):
    monkeypatch.setenv("TFRECIPE_PYPI_URL", server.url("/simple/"))
    return PypiIndex(server)


@pytest.fixture
def conda(server, monkeypatch):
    monkeypatch.setenv("TFRECIPE_CONDA_URL", server.url("/channel/"))
    return CondaChannel(server)


@pytest.fixture
def yard(tmp_path):
    yard = Yard(tmp_path)
    yield yard
    assert yard.surroundings() == yard.before
    remove_tree(tmp_path / "store")


@pytest.fixture
def chance(request):
    """Random, but the same on every run of a test."""
    return random.Random(request.node.name)
