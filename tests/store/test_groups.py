"""One store for a Unix group, with real users. They need root to be made, and no account."""

import os
import subprocess
from functools import partial

import pytest

from tests.support.archives import sha256
from tests.support.conditions import under
from tests.support.daemons import wait_until
from tests.support.lab import spawn
from tests.support.world import BIG

pytestmark = pytest.mark.services
GROUP, OTHER_GROUP = 61000, 61999
PRINT = ("--", "python", "-c", "import lib; print(lib.VERSION)")


class User:
    """With a copy of the project that is theirs."""

    def __init__(self, lab, number, group, umask, reach):
        self.number, self.project = number, lab.folder.with_name(f"project-{number}")
        subprocess.run(["cp", "-r", lab.folder, self.project], check=True)
        subprocess.run(["chown", "-R", f"{number}:{number}", self.project], check=True)
        self.project.chmod(0o700)
        self.prefix = under("--user", f"{number}:{group}:{umask}", *(f"--reach={path}" for path in reach))
        self.prefix += [
            "env",
            "-C",
            str(self.project),
            f"HOME={self.project}",
            f"XDG_CONFIG_HOME={self.project}",
        ]
        self.prefix += [f"XDG_CONFIG_DIRS={self.project}"]
        self.cli = partial(spawn, prefix=self.prefix)
        lab.write(self.project / ".gitconfig", "[safe]\ndirectory = *\n")

    def realize(self, *words, code=0):
        return self.cli("realize", "--json", *words, code=code)

    def use(self, version):
        recipe = self.project / "recipes/demo.toml"
        recipe.write_text(recipe.read_text().replace("lib==1", f"lib=={version}"))
        return self.realize()

    def generations(self):
        return [found["number"] for found in self.cli("list", "--json").json["recipes"][0]["generations"]]


@pytest.fixture
def users(lab, tmp_path, bubblewrap):
    """Makes the store as docs/labs.md says, and returns a maker of users."""
    assert os.getuid() == 0, "these tests need root"
    tmp_path.chmod(0o755)
    lab.store.mkdir()
    os.chown(lab.store, 0, GROUP)
    lab.store.chmod(0o2775)
    return partial(User, lab, reach=[tmp_path, *filter(None, [bubblewrap])])


def test_two_users_with_different_umasks_share_results_and_keep_their_own_generations(world, users, server):
    first, second = users(61001, GROUP, "077"), users(61002, GROUP, "002")
    assert "app" in first.realize().built
    assert second.realize().built == set()
    assert len(server.asked_for("/big.bin")) == 1
    assert second.use(2).built == {"libs"}
    assert (first.generations(), second.generations()) == ([1], [1, 2])
    assert first.use(2).built == set()
    first.cli("rollback")
    for user in (first, second):
        user.cli("gc", "--older-than", "0")
    assert [user.cli("run", *PRINT).out for user in (first, second)] == ["1\n", "2\n"]
    assert (first.generations(), second.generations()) == ([1], [2])
    assert "begun" in second.cli("log", "app").out
    second.cli("verify")

    # Neither can write in the other's results, but each can replace a damaged one.
    (built,) = world.store.glob("entries/*-app/out/built")
    assert subprocess.run([*second.prefix, "rm", "-f", built], capture_output=True).returncode
    built.write_text("damaged")
    (world.store / "downloads" / sha256(BIG)).write_text("damaged")
    second.cli("verify", "--repair")
    assert (built.read_text(), built.stat().st_uid) == ("howdy\nfrom git\nrest\n", second.number)
    first.cli("verify")
    first.cli("gc")
    assert not list(world.store.glob("entries/.*"))


@pytest.mark.parametrize("mode", [0o2770, 0o770], ids=["setgid", "no setgid"])
def test_one_user_waits_for_another_and_carries_on_after_their_crash(gated, users, start, mode):
    gated.store.chmod(mode)
    (gated.folder / "starts").chmod(0o666)
    gated.write("file", "licensed")
    gated.edit("recipes/demo.toml", "[components]", f'[components]\nown.url = "file://{gated.folder}/file"')
    first, second = users(61001, GROUP, "077"), users(61002, GROUP, "027")
    holder = start("realize", prefix=first.prefix).until(gated.starts, "its build")
    waiter = start("realize", prefix=second.prefix).until_said("waiting for other work on slow")
    assert second.cli("gc", "--older-than", "0", "--json").json["removed"] == []
    holder.kill()
    wait_until(lambda: gated.starts() == 2 or waiter.poll() is not None, "the second build")
    gated.write("go", "")
    waiter.succeeds()
    assert first.realize().built == set()
    first.cli("import", gated.folder / "file")
    first.cli("gc", "--older-than", "0")
    second.cli("gc", "--older-than", "0")
    first.cli("verify")
    assert not [*gated.store.glob("entries/.*"), *gated.store.glob("builds*/*")]


def test_a_user_with_read_only_access_runs_what_is_there(world, users):
    writer, reader = users(61001, GROUP, "077"), users(61003, OTHER_GROUP, "022")
    reader.cli("run", *PRINT, code=125, error="not-realized")
    writer.realize()
    lock = (writer.project / "locks/demo.lock").read_bytes()
    writer.use(2)
    # By the lock of their own checkout, and by the path of a project that they can read.
    world.write(reader.project / "locks/demo.lock", lock)
    assert reader.cli("run", *PRINT).out == "1\n"
    subprocess.run(["chmod", "-R", "go+rX", writer.project], check=True)
    shared = writer.project / "recipes/demo.toml"
    outcome = reader.cli("run", shared, *PRINT)
    assert (outcome.out, outcome.err) == ("2\n", "")
    assert reader.cli("run", shared, "--generation", "1", *PRINT).out == "1\n"
    assert "TFRECIPE_ENV" in reader.cli("activate", "--shell", "bash").out
    assert "lib==1" in reader.cli("export", "--format", "requirements").out
    reader.cli("test")
    reader.cli("verify")
    for words in (["realize"], ["gc"]):
        assert reader.cli(*words, "--json", code=6).json["error"]["code"] == "permission"
    assert reader.number not in {path.lstat().st_uid for path in world.store.rglob("*")}
