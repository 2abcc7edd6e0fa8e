import pytest

from tests.support.archives import Program
from tests.support.lab import spawn


def files(lab, name):
    return [file["filename"].removesuffix("-0.tar.bz2") for file in lab.locked(name)["source"]["files"]]


@pytest.fixture
def channel(conda):
    conda.package("lib", "1")
    conda.package("lib", "2")
    conda.package("tool", "1", ["lib"])
    conda.package("old", "1", ["lib <2"])
    conda.package("extra", "1", ["lib"])
    return conda


def test_a_group_is_solved_together_and_each_member_is_its_own_closure(lab, channel):
    lab.recipe(
        '[components]\na.conda = ["tool"]\nb.conda = ["old"]\nc = { conda = ["tool"], group = "apart" }'
    )
    lab.cli("lock")
    assert [files(lab, name) for name in "abc"] == [
        ["lib-1", "tool-1"],
        ["lib-1", "old-1"],
        ["lib-2", "tool-1"],
    ]
    assert "127.0.0.1" not in lab.lock_text()


def test_pins_stay_until_they_are_upgraded(lab, channel):
    recipe = lab.recipe('[components]\na.conda = ["tool"]\nuser = { needs = ["a"], build.run = "true" }\n')
    lab.realize()
    channel.package("lib", "3")
    channel.package("tool", "2", ["lib"])
    recipe.write_text(recipe.read_text() + 'b.conda = ["extra"]')
    lab.cli("lock", "--check", code=1, error="stale-lock")
    assert lab.realize().built == {"b"}
    assert "tool 1 -> 2" in lab.cli("lock", "--upgrade", "a").out
    assert files(lab, "a") == ["lib-2", "tool-2"]
    lab.cli("lock", "--upgrade")
    assert files(lab, "a") == ["lib-3", "tool-2"]


def test_a_conflict_exits_3(lab, channel):
    lab.recipe('[components]\na.conda = ["lib=2"]\nb.conda = ["old"]')
    assert "lib <2" in lab.cli("lock", code=3, error="conda-conflict").err


def test_the_target_glibc_bounds_packages_and_the_sysroot(lab, conda):
    for glibc in ("2.17", "2.28"):
        conda.package("sysroot_linux-64", glibc)
        conda.package("lib", glibc, [f"__glibc >={glibc}"])
    conda.package("tool", "1", ["lib", "sysroot_linux-64"])
    lab.recipe('target.glibc = "2.17"\n[components]\na.conda = ["tool"]')
    lab.cli("lock")
    assert files(lab, "a") == ["lib-2.17", "sysroot_linux-64-2.17", "tool-1"]


def test_a_role_with_only_a_version_is_filled_in(lab, conda):
    for version in ("3.1.5", "3.10.0"):
        conda.package("nccl", version)
    lab.recipe('[components]\nnccl = "3.1"')
    lab.cli("lock")
    assert lab.locked("nccl")["version"] == "3.1.5"


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_the_prefix_is_right_in_builds_and_in_the_environment(lab, conda, monkeypatch, sandbox):
    monkeypatch.setenv("TFRECIPE_SANDBOX", sandbox)
    script = Program(f"#!/bin/sh\ncat {conda.PLACEHOLDER}/share/greeting\n")
    conda.package("tool", "1", files={"bin/greet": script, "share/greeting": "hello"})
    lab.recipe(
        """
        [components]
        a.conda = ["tool"]
        user = { needs = ["a"], run_needs = ["a"], build.run = 'greet > "$out/said"' }
        """
    )
    assert (lab.realize().path("user") / "said").read_text() == "hello"
    assert spawn("run", "--", "greet").out == "hello"
