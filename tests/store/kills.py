"""Kills the real command at seeded points, and checks the store and the next run after each.

python -m tests.store.kills [--kills 200] [--first 0]

Kill number N is the same on every run: it takes its phase and its signal in turn, and the rest from seed N.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tests.support import saboteur
from tests.support.archives import sha256
from tests.support.daemons import wait_until
from tests.support.lab import spawn
from tests.support.server import Server
from tests.support.world import BIG, contents, populate, results
from tfrecipe.api.gc import gc
from tfrecipe.api.session import open_context
from tfrecipe.api.verify import verify
from tfrecipe.build.isolation import Isolation
from tfrecipe.files import remove_tree
from tfrecipe.maintenance.gc import Limits
from tfrecipe.reporter import Reporter

COMMANDS = {
    "first": ["realize", "-j", "4"],
    "second": ["realize"],
    "rollback": ["rollback", "--generation", "1"],
    "gc": ["gc", "--older-than", "0"],
    "push": ["cache", "push", "demo", "--to", "../cache", "--key", "../../key", "--unsandboxed"],
    "repair": ["verify", "--repair"],
}
# The first two are struck from outside: amid a download's body, and while a build's script runs.
TARGETS = [
    *(("first", phase) for phase in ("body", "script", "fetch", "git", "lock", "unpack", "conda", "patch")),
    *(("first", phase) for phase in ("build", "publish", "assemble")),
    *(("second", "switch"), ("rollback", "switch"), ("gc", "gc"), ("gc", "gc trash")),
    *(("push", "push"), ("repair", "repair")),
]
SIGNALS = (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)


@dataclass
class Scenario:
    """The saved state that it starts from, and what an undisturbed run does."""

    start: Path
    points: Counter
    outcome: dict


class Campaign:
    """It sets the process's variables and folder, which the caller restores."""

    def __init__(self, folder, server, sandboxes):
        self.folder, self.server, self.sandboxes = folder, server, sandboxes
        self.live, self.report = folder / "live", folder / "report"
        self.store, self.project = self.live / "store", self.live / "project"
        self._scenarios = {}
        (folder / "tmp").mkdir()
        os.environ.update(populate(self.project, server), TFRECIPE_HOME=str(self.store))
        os.environ["TMPDIR"] = str(folder / "tmp")
        self._save("blank")
        spawn("cache", "keygen", folder / "key")

    def _save(self, name):
        subprocess.run(["cp", "-a", self.live, self.folder / name], check=True)
        return self.folder / name

    def _restore(self, saved):
        remove_tree(self.live)
        subprocess.run(["cp", "-a", saved, self.live], check=True)
        os.chdir(self.project)

    def _state(self):
        return results(self.store) | contents(self.project) | contents(self.live / "cache")

    def _scenario(self, name, sandbox):
        if (name, sandbox) not in self._scenarios:
            earlier = {"first": None, "second": "first"}.get(name, "second")
            if earlier:
                self._scenario(earlier, sandbox)
            self._restore(self.folder / (f"after-{earlier}-{sandbox}" if earlier else "blank"))
            if name == "second":
                recipe = self.project / "recipes/demo.toml"
                recipe.write_text(recipe.read_text().replace("lib==1", "lib==2"))
            elif name == "repair":
                self._damage()
            start = self._save(f"before-{name}-{sandbox}")
            status, errors, report = self._end(self._start({}, COMMANDS[name]))
            assert status == 0, errors
            self._scenarios[name, sandbox] = Scenario(start, Counter(report), self._state())
            self._save(f"after-{name}-{sandbox}")
        return self._scenarios[name, sandbox]

    def _damage(self):
        for pattern in ("entries/*-tree/out/data/1/1", "entries/*-app/out/built", "entries/*-tool/out/*/*/1"):
            for path in self.store.glob(pattern):
                path.chmod(0o644)
                path.write_text("damaged")
        (self.store / "downloads" / sha256(BIG)).unlink()

    def _start(self, order, words):
        self.report.write_bytes(b"")
        command = [sys.executable, saboteur.__file__, json.dumps(order), self.report, *words]
        with (self.folder / "errors").open("wb") as errors:
            return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)

    def _end(self, process):
        status, report = process.wait(300), self.report.read_text().splitlines()
        assert not [line for line in report if line.startswith("survivor")]
        return status, (self.folder / "errors").read_text(), report

    def _strike(self, number):
        os.kill(int(self.report.read_text().split()[0]), number)
        with self.report.open("a") as report:
            report.write("struck\n")

    def _kill_amid_body(self, number, chance):
        cut, partial = chance.randrange(3 << 19, 5 << 19), self.store / "partial" / sha256(BIG)

        def answer(request):
            request.send(200, BIG[:cut], {"Content-Length": len(BIG)})
            wait_until(lambda: partial.exists() and partial.stat().st_size, "a part of the download")
            self._strike(number)
            time.sleep(0.05)
            request.wfile.write(BIG[cut : cut + 1000])

        self.server.serve("/big.bin", answer, BIG)
        return self._start({"signal": number}, COMMANDS["first"])

    def _kill_amid_script(self, number):
        process = self._start({"signal": number}, ["realize", "-j", "1000"])
        wait_until(lambda: any(log.read_bytes() for log in self.store.glob("logs/*-app.log")), "the build")
        self._strike(number)
        return process

    def kill(self, seed):
        """Returns the target, and the signal's name or None if the run was over before it came."""
        chance, (round_, at) = random.Random(seed), divmod(seed, len(TARGETS))
        (name, phase), number = TARGETS[at], SIGNALS[round_ % len(SIGNALS)]
        os.environ["TFRECIPE_SANDBOX"] = sandbox = self.sandboxes[
            round_ // len(SIGNALS) % len(self.sandboxes)
        ]
        scenario = self._scenario(name, sandbox)
        self._restore(scenario.start)
        if phase == "body":
            process = self._kill_amid_body(number, chance)
        elif phase == "script":
            process = self._kill_amid_script(number)
        else:
            # Only a first run goes on for long enough after any of its points.
            delay = chance.choice([0, 0, chance.uniform(0, 0.03)]) if name == "first" else 0
            order = {"signal": number, "phase": phase, "point": chance.randint(1, scenario.points[phase])}
            process = self._start(order | {"delay": delay}, COMMANDS[name])
        status, errors, report = self._end(process)
        struck = "struck" in report
        assert status == ((137 if number == signal.SIGKILL else 130) if struck else 0), (
            f"exit {status}: {errors}"
        )
        assert "Traceback" not in errors, errors
        if name != "repair":
            verify(False, Reporter())
        self._check_next_run(name, scenario)
        return f"{name}: {phase}", number.name if struck else None

    def _check_next_run(self, name, scenario):
        for current in self.store.glob("profiles/*/*/current"):
            subprocess.run([current / "run", "python", "-Bc", "import lib"], check=True)
        for listing in self.live.glob("cache/entries/*.json"):
            for statement in json.loads(listing.read_bytes())["statements"]:
                archive = self.live / "cache/results" / statement["sha256"]
                assert sha256(archive.read_bytes()) == statement["sha256"]
        finished = {} if name in ("gc", "repair") else self._finished()
        partial = self.store / "partial" / sha256(BIG)
        arrived = partial.stat().st_size if partial.exists() else 0
        self.server.requests.clear()
        spawn(*COMMANDS[name], timeout=300)
        assert self._finished().items() >= finished.items(), "finished work was done again"
        if arrived:
            ranges = [headers["Range"] for headers in self.server.asked_for("/big.bin")]
            assert ranges == ([f"bytes={arrived}-"] if arrived < len(BIG) else []), "it did not resume"
        differing = self._state().items() ^ scenario.outcome.items()
        assert not differing, sorted(differing)[:10]
        gc(Limits(), False, Reporter())
        litter = ("**/.trash-*", "**/.*.tmp", "entries/.*", "partial/*", "locks/live-*", "locks/held/*")
        assert not [path for pattern in litter for path in self.store.glob(pattern)]

    def _finished(self):
        paths = [*self.store.glob("entries/[!.]*/record.json"), *self.store.glob("downloads/*")]
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first kill's number")
    arguments, tally, failed = parser.parse_args(), Counter(), []
    folder = Path(tempfile.mkdtemp(prefix="kills-"))
    with open_context(folder / "none.toml", None, home=folder / "helper") as context:
        if bwrap := Isolation(context).bwrap:
            os.environ["PATH"] += f":{bwrap.parent}"
    os.environ["no_proxy"] = "127.0.0.1"
    with Server() as server:
        campaign, seed = Campaign(folder, server, ["off", "required"] if bwrap else ["off"]), arguments.first
        while tally.total() + len(failed) < arguments.kills:
            try:
                target, sent = campaign.kill(seed)
                print(seed, target, sent or "came too late, and does not count", flush=True)
                tally.update([sent] if sent else [])
            except Exception:
                print(seed, "FAILED", traceback.format_exc(), flush=True)
                failed.append(seed)
            seed += 1
    os.chdir("/")
    remove_tree(folder)
    print(f"survived: {dict(tally)}; failed: {failed}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
