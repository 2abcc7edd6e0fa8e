import os

import pytest

from tests.support.archives import sha256, tar
from tests.support.slurm import running_slurm
from tfrecipe.api.session import open_context
from tfrecipe.build.fetch import fetch_all
from tfrecipe.build.isolation import Isolation
from tfrecipe.files import remove_tree

TOOL = tar({"tool/make": "echo made from $1"})


@pytest.fixture
def chain(lab, server):
    """A result built with a built tool, from a download that nothing else needs."""
    lab.recipe(f"""
        [components]
        kit = {{ url = "{server.serve("/kit.tar.gz", TOOL)}", sha256 = "{sha256(TOOL)}" }}
        tool = {{ needs = ["kit"], build.run = 'cp "$deps/kit/make" "$out"' }}

        [components.result]
        needs = ["tool"]
        build.run = '''
        sh "$deps/tool/make" source > "$out/text"
        mkdir "$out/empty" "$out/bin"; echo true > "$out/bin/é x"; chmod +x "$out/bin/"*; ln -s /nowhere "$out/link"
        '''
    """)


@pytest.fixture
def key(lab, tmp_path, monkeypatch):
    """A key that signs, and that is trusted."""
    public = lab.cli("cache", "keygen", tmp_path / "secret").out.strip()
    monkeypatch.setenv("TFRECIPE_SIGNING_KEY", str(tmp_path / "secret"))
    monkeypatch.setenv("TFRECIPE_TRUSTED_KEYS", public)
    return public


@pytest.fixture
def elsewhere(lab, tmp_path, monkeypatch):
    """Call it to go on with an empty store, and with `folder` in an empty folder too."""
    homes = []

    def move(folder=False):
        homes.append(home := tmp_path / f"store{len(homes)}")
        monkeypatch.setenv("TFRECIPE_HOME", str(home))
        if folder:
            os.mkdir(place := tmp_path / f"far{len(homes)}")
            monkeypatch.chdir(place)
        return home

    yield move
    for home in homes:
        remove_tree(home)


@pytest.fixture(scope="session")
def helper_downloads(tmp_path_factory):
    """A by-hash folder with the sandbox helper, which every bundle of a build holds."""
    home = tmp_path_factory.mktemp("helper")
    with open_context(home / "none.toml", None, home=home) as context:
        fetch_all(Isolation(context).helper_downloads, context)
    return home / "downloads"


@pytest.fixture(scope="module")
def one_node():
    with running_slurm() as cluster:
        yield cluster


@pytest.fixture
def slurm(one_node, lab, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", one_node.variables["SLURM_CONF"])
    yield one_node
    one_node.cancel_all()
