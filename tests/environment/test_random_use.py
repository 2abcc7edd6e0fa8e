"""Seeded sequences of edit, realize, run, rollback and gc, checked after each step against a model."""

import os
import random
import re
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.archives import sha256, tar
from tests.support.jobs import COMMAND, JOB, Job
from tfrecipe.files import walk

STEPS = 30
# What an edit can change, and to what. A build that exits with 1 fails.
CHOICES = {"text": "abc", "download": "xy", "suffix": "12", "variable": "pq", "status": "0001"}
ARCHIVES = {text: tar({"top/part": text}) for text in CHOICES["download"]}
RECIPE = """
environment.variables.CHOICE = "{variable}"
[components]
data = {{ url = "{url}", sha256 = "{sha256}" }}
[components.tool]
path = "../tool"
needs = ["data"]
build.run = '''
cp -r bin "$out"
echo "$(cat text "$deps/data/part"){suffix}" > "$out/text"
exit {status}
'''
"""
LIMITS = [[], ["--older-than", "0"], ["--max-size", "1k"], ["--older-than", "1h"]]


def text_of(state):
    return state["text"] + state["download"] + state["suffix"]


def content_of(generation, store):
    """A generation's launcher and all files of its environment, without the paths that a store gives them."""
    environment = (generation / "env").resolve()

    def plain(data):
        return data.replace(bytes(environment), b"ENV").replace(bytes(store), b"STORE")

    found = {"": plain((generation / "run").read_bytes())}
    for name, entry in walk(environment):
        path = Path(entry.path)
        data = bytes(path.readlink()) if path.is_symlink() else path.read_bytes() if path.is_file() else b""
        found[name] = (plain(data), path.lstat().st_mode)
    return found


class Model:
    """Each public method is a step, which acts on the real project and notes what must follow from it."""

    def __init__(self, lab, server, chance, monkeypatch, stack):
        self.lab, self.server, self.chance = lab, server, chance
        self.monkeypatch, self.stack = monkeypatch, stack
        self.state = {name: values[0] for name, values in CHOICES.items()}
        # The state behind each number ever given, the numbers that remain, and each job's generation.
        self.states, self.kept, self.current, self.jobs = {}, set(), None, {}
        self.from_nothing, self.events = {}, Counter()
        lab.write("tool/bin/job", JOB).chmod(0o755)
        self._write()

    @property
    def _profile(self):
        return next(self.lab.store.glob("profiles/*/*"))

    def _write(self):
        archive = ARCHIVES[self.state["download"]]
        url = self.server.serve(f"/{self.state['download']}.tar.gz", archive)
        self.lab.recipe(RECIPE.format(url=url, sha256=sha256(archive), **self.state))
        self.lab.write("tool/text", self.state["text"])

    def edit(self):
        for name in self.chance.sample(sorted(CHOICES), 3):
            self.state = self.state | {name: self.chance.choice(CHOICES[name])}
        self._write()

    def realize(self):
        if self.state["status"] != "0":
            self.lab.realize(code=5)
            return
        number = self.lab.realize().json["generation"]
        assert number in self.kept or number > max(self.states, default=0), "a number came back"
        assert self.states.setdefault(number, self.state) == self.state, "a number changed its meaning"
        self.current = number
        self.kept.add(number)
        if (key := str(self.state)) not in self.from_nothing:
            with self.monkeypatch.context() as patch:
                patch.setenv("TFRECIPE_HOME", str(store := self.lab.folder / f"fresh{number}"))
                self.lab.realize()
            self.from_nothing[key] = content_of(next(store.glob("profiles/*/*/current")), store)

    def edit_and_realize(self):
        self.edit()
        self.realize()

    def realize_something_new(self):
        self.state = self.state | {"text": "new", "status": "0"}
        self._write()
        self.realize()

    def run(self):
        number = self.chance.choice(sorted(self.kept))
        number, script = self.chance.choice(
            [
                (self.current, f"exec {COMMAND} run -- job"),
                (number, f"exec {COMMAND} run --generation {number} -- job"),
                (self.current, f"exec {self._profile}/current/run job"),
                (number, f"exec {self._profile}/{number}/env/deps/tool/bin/job"),
                (self.current, f"exec {self._profile}/current/env/deps/tool/bin/job"),
            ]
        )
        self.jobs[self.stack.enter_context(Job(script))] = number

    def stop(self):
        if self.jobs:
            del self.jobs[job := self.chance.choice(list(self.jobs))]
            job.communicate()

    def stop_all(self):
        while self.jobs:
            self.stop()

    def rollback(self):
        earlier = max((number for number in self.kept if number < self.current), default=None)
        self.lab.cli("rollback", code=0 if earlier else 2)
        self.current = earlier or self.current

    def gc_all(self):
        self._gc(LIMITS[1])

    def gc(self):
        self._gc(self.chance.choice(LIMITS))

    def _gc(self, limits):
        self.lab.cli("gc", *limits)
        left = {int(name) for name in os.listdir(self._profile) if re.fullmatch(r"\d+", name)}
        if limits in (LIMITS[0], LIMITS[3]):
            assert left == self.kept
        else:
            needed = {self.current, *self.jobs.values()}
            assert needed <= left <= (self.kept if self.jobs else needed)
            self.events.update(removed=len(self.kept - left), spared=len(needed) - 1)
        self.kept = left

    def check(self):
        expected = {number: self.from_nothing[str(self.states[number])] for number in self.kept}
        for name, number in [("current", self.current), *((str(number), number) for number in self.kept)]:
            assert content_of(self._profile / name, self.lab.store) == expected[number]
        for job, number in self.jobs.items():
            assert job.ask() == text_of(self.states[number])


@pytest.mark.parametrize("seed", [1, 3])
def test_any_sequence_leaves_each_environment_as_if_new_and_each_job_running(lab, server, monkeypatch, seed):
    monkeypatch.setenv("TFRECIPE_SANDBOX", "off")
    chance = random.Random(seed)
    weights = {"edit": 1, "realize": 1, "edit_and_realize": 4, "run": 2, "stop": 2, "rollback": 2, "gc": 4}
    steps = ["realize", *chance.choices(list(weights), list(weights.values()), k=STEPS)]
    # Every seed ends with a job in a generation that `gc` must spare, and must take once the job has ended.
    steps += ["run", "realize_something_new", "gc_all", "stop_all", "gc_all"]
    with ExitStack() as stack:
        model = Model(lab, server, chance, monkeypatch, stack)
        for at, step in enumerate(steps):
            try:
                getattr(model, step)()
                model.check()
            except Exception as error:
                error.add_note(f"after the steps {steps[: at + 1]}")
                raise
    lab.cli("verify")
    assert min(model.events["removed"], model.events["spared"]) > 0, "this seed tests too little"
