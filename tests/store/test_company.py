"""Several processes, and several hosts, in one store."""

import json
import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.archives import sha256
from tests.support.conditions import under
from tests.support.daemons import wait_until
from tests.support.lab import spawn
from tfrecipe.reporter import Reporter
from tfrecipe.store.lease import LEASE_SECONDS
from tfrecipe.store.store import Store

EVERYTHING = ("gc", "--json", "--older-than", "0", "--max-size", "0")
NO_FLOCK = under("--refuse", "flock=ENOLCK")
# Its locks hold on no other host, as on Lustre with `localflock` or NFS with `nolock`.
OTHER_HOST = under("--host", "node7", "--refuse", "flock=OK")


def let_time_pass(store, seconds):
    for file in store.glob("locks/live-*"):
        then = file.stat().st_mtime - seconds
        os.utime(file, (then, then))


def test_eight_processes_do_each_thing_once_with_gc_beside_them(gated, server, start):
    """Half of them have no `flock`. All wait for `slow`, and then fall on the rest together."""
    chance, nodes = random.Random(8), {}
    for number in range(12):
        needs = chance.sample(sorted(nodes), min(len(nodes), 2))
        source = f'url = "{server.serve(f"/n{number}", data := chance.randbytes(50_000))}", sha256 = "{sha256(data)}"'
        script = f'echo n{number} >> {gated.folder}/starts; cat n{number} "$deps"/*/file > all; sha256sum < all > "$out/file"'
        nodes[f"n{number}"] = (needs, f"{source}, needs = {['slow', *needs]}, build.run = '{script}'")
    wanted = set()
    for recipe in range(8):
        names = set(chance.sample(sorted(nodes), 4))
        for name in reversed(nodes):
            names.update(nodes[name][0] if name in names else ())
        # In an order of its own, which is what would bring on a deadlock.
        lines = [f"{name} = {{ {nodes[name][1]} }}" for name in chance.sample(sorted(names), len(names))]
        gated.recipe("\n".join(['extends = "demo.toml"', "[components]", *lines]), f"r{recipe}")
        wanted |= names
    runs = [start("realize", f"r{n}", "--json", "-j", "3", prefix=NO_FLOCK * (n % 2)) for n in range(8)]
    told = "waiting for other work on slow (process "
    wait_until(lambda: sum(told in run.err or run.poll() is not None for run in runs) >= 7, "seven to wait")
    gated.cli(*EVERYTHING)
    gated.write("go", "")
    deadline = time.monotonic() + 180
    while any(run.poll() is None for run in runs):
        assert time.monotonic() < deadline, "they are deadlocked"
        gated.cli(*EVERYTHING)
    results = [json.loads(run.succeeds().out)["components"] for run in runs]
    built = Counter(name for result in results for name in result if result[name]["status"] == "built")
    assert built == Counter({"base", "slow", *wanted})
    assert Counter((gated.folder / "starts").read_text().split()) == Counter({"start", *wanted})
    assert Counter(path for path, headers in server.requests) == Counter(f"/{name}" for name in wanted)
    assert sum(told in run.err for run in runs) == 7
    gated.cli("verify")
    assert all(gated.realize(f"r{n}", "--offline").built == set() for n in range(8))


def test_a_lock_admits_one_at_a_time(tmp_path):
    inside, most = set(), []

    def contend(number):
        store = Store(tmp_path, Reporter())
        for _ in range(40):
            with store.locked("name", "it"):
                inside.add(number)
                time.sleep(0.0002)
                most.append(len(inside))
                inside.remove(number)
        store.roots.close()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(contend, range(8)))
    assert most == [1] * 320


@pytest.mark.parametrize(
    "prefix",
    [(), NO_FLOCK, ["unshare", "--map-current-user", "--pid", "--kill-child", "--mount-proc"]],
    ids=["flock", "no flock", "in a container"],
)
def test_a_dead_holder_blocks_nobody(gated, start, prefix, request):
    if "unshare" in prefix:
        request.getfixturevalue("_sandboxed")
    holder = start("realize", prefix=prefix).until(gated.starts, "its build")
    waiter = start("realize").until_said("waiting for other work on slow")
    # A lease that would never run out, so that only seeing the death can free the waiter.
    let_time_pass(gated.store, -10 * LEASE_SECONDS)
    holder.kill()
    waiter.until(lambda: gated.starts() == 2, "its own build")
    gated.write("go", "")
    waiter.succeeds()
    assert gated.stored("entries") == [name for name in gated.stored("entries") if name[0] != "."]


def test_ctrl_c_ends_a_wait_and_leaves_the_holder_alone(gated, start):
    holder = start("realize").until(gated.starts, "its build")
    waiter = start("realize").until_said(f"waiting for other work on slow (process {holder.pid})")
    waiter.terminate()
    assert waiter.wait(60) == 130
    gated.write("go", "")
    assert (holder.succeeds().returncode, gated.starts()) == (0, 1)


def test_gc_keeps_the_finished_part_of_a_killed_realize_until_it_is_old(gated, start):
    with start("realize").until(gated.starts, "its build") as run:
        run.kill()
    gated.cli("gc")
    assert [name.partition("-")[2] for name in gated.stored("entries")] == ["base"]
    gated.cli(*EVERYTHING)
    assert gated.stored("entries", "builds") == []


@pytest.mark.usefixtures("_sandboxed")
def test_work_on_another_host_is_respected_until_its_lease_runs_out(gated, start):
    far = start("realize", prefix=OTHER_HOST).until(gated.starts, "its build")
    (file,) = gated.store.glob("locks/live-*")
    let_time_pass(gated.store, 2 * LEASE_SECONDS)
    far.until(lambda: file.stat().st_mtime > time.time() - LEASE_SECONDS, "it renewed its lease")
    assert gated.cli(*EVERYTHING).json["removed"] == []
    near = start("realize").until_said(f"waiting for other work on slow (process {far.pid} on node7)")
    # A host that is cut off, and comes back after another has taken over.
    far.send_signal(signal.SIGSTOP)
    os.waitpid(far.pid, os.WUNTRACED)
    let_time_pass(gated.store, 2 * LEASE_SECONDS)
    near.until(lambda: gated.starts() == 2, "its own build")
    gated.write("go", "")
    near.succeeds()
    far.send_signal(signal.SIGCONT)
    assert far.wait(60) in (5, 6)
    gated.cli("verify")
    assert gated.realize().built == set()


@pytest.mark.usefixtures("_sandboxed")
def test_gc_spares_what_a_program_on_another_host_runs(lab, start):
    lab.recipe("components.one = {}")
    environment = lab.realize().json["environment"]
    # With no variables left, this machine's list of processes does not give it away.
    run = start("run", "--", "env", "-i", "sh", "-c", "echo begun; cat", prefix=OTHER_HOST).until_said(
        "begun"
    )
    lab.recipe("components.two = {}")
    lab.realize()
    let_time_pass(lab.store, 7 * 86400)
    lab.cli(*EVERYTHING)
    assert os.path.exists(environment)
    run.succeeds()
    # That host can tell that it has ended.
    spawn(*EVERYTHING, prefix=OTHER_HOST)
    assert not os.path.exists(environment)


@pytest.mark.usefixtures("_sandboxed")
def test_gc_does_not_take_a_recipe_on_another_hosts_disk_for_deleted(lab, monkeypatch):
    monkeypatch.setenv("TFRECIPE_SANDBOX", "off")
    recipe = lab.write("local/far.toml", "components.one = {}")
    environment = spawn("realize", recipe, "--json", prefix=OTHER_HOST).json["environment"]
    recipe.parent.rename(lab.folder / "out of sight")
    lab.cli(*EVERYTHING)
    assert os.path.exists(environment)
