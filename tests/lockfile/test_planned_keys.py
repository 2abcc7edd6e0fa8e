"""The keys that a real plan gives the shipped locks. This covers the code that chooses a key's inputs."""

import platform
import tomllib
from pathlib import Path

import pytest

from tests.support.lab import REPOSITORY
from tfrecipe.api.session import open_context
from tfrecipe.build.isolation import Isolation
from tfrecipe.build.plan import make_plan
from tfrecipe.lockfile.io import read_lock
from tfrecipe.sandbox.command import HOST

RECORDED = tomllib.loads(Path(__file__).with_name("planned_keys.toml").read_text())


@pytest.mark.parametrize("name", sorted(path.stem for path in REPOSITORY.glob("locks/*.lock")))
def test_a_shipped_lock_is_planned_with_the_recorded_keys(name, tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "debian", "VERSION_ID": "12"})
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))
    monkeypatch.setattr(Isolation, "kind", HOST)
    with open_context(tmp_path / "none.toml", None, home=tmp_path / "store") as context:
        plan = make_plan(read_lock(REPOSITORY / f"locks/{name}.lock"), Isolation(context), context)
    assert [(step.name, step.entry.key) for step in plan.steps.values()] == list(RECORDED[name].items())
