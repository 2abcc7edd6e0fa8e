"""A compiled stand-in plays the driver, whose cuInit answers 0."""

import shutil
import subprocess

import pytest

from tests.support.consumers import output_of
from tests.support.lab import spawn
from tfrecipe.environment import host_driver

pytestmark = [
    pytest.mark.skipif(not shutil.which("cc"), reason="the host has no C compiler"),
    pytest.mark.skipif(
        host_driver.with_driver([], ["stub"]) != ["stub"], reason="the host has a real driver"
    ),
]


def compiled(lab, path, source, *flags):
    (lab.folder / path).parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        ["cc", "-x", "c", "-", "-x", "none", "-o", path, *flags], input=source, text=True, check=True
    )
    return (lab.folder / path).parent


def library(lab, folder, answer):
    source = f"int cuInit(int f) {{ return {answer}; }} int cuMemFree_v2(int f) {{ return {answer}; }}"
    return compiled(lab, f"{folder}/libcuda.so.1", source, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1")


@pytest.fixture
def real(lab, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    real = library(lab, "real", 0)
    source = '#include <stdio.h>\nint cuInit(int), cuMemFree_v2(int);\nint main() { printf("%d %d", cuInit(0), cuMemFree_v2(0)); }'
    compiled(lab, "app/bin/app", source, "real/libcuda.so.1", "-Wl,-z,now")
    lab.recipe('components.app.path = "../app"')
    lab.realize()
    return real


def at(place, folder, *command):
    """On a host that has the folder's files at `place`."""
    libraries = ["--ro-bind", "/usr/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu"]
    if place == host_driver.WSL:
        return [
            "bwrap",
            "--dev-bind",
            "/",
            "/",
            "--tmpfs",
            "/usr/lib",
            *libraries,
            "--ro-bind",
            folder,
            place,
            *command,
        ]
    return ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/run", "--ro-bind", folder, place, *command]


def test_without_a_driver_a_stub_answers_with_a_notice(real):
    outcome = spawn("run", "--", "app")
    assert outcome.out == "100 100"
    assert outcome.err == f"note: {host_driver.NOTICE}\nlibcuda: {host_driver.NOTICE}\n"


def test_an_environment_that_links_no_libcuda_gets_no_stub(lab):
    compiled(lab, "app/bin/app", "int main() {}")
    lab.recipe('components.app.path = "../app"')
    lab.realize()
    assert spawn("run", "--", "app").err == ""


def test_the_hosts_driver_wins_even_behind_a_toolkits_stub(lab, real):
    path = f"{library(lab, 'toolkit/stubs', 34)}:{real}"
    outcome = spawn("run", "--", "app", variables={"LD_LIBRARY_PATH": path})
    assert (outcome.out, outcome.err) == ("0 0", "")


@pytest.mark.usefixtures("_sandboxed")
def test_wsl2s_driver_wins_over_a_linux_one(lab, real):
    linux = {"LD_LIBRARY_PATH": str(library(lab, "linux", 35))}
    outcome = spawn("run", "--", "app", prefix=at(host_driver.WSL, real), variables=linux)
    assert (outcome.out, outcome.err) == ("0 0", "")


@pytest.mark.usefixtures("_sandboxed")
def test_a_job_from_a_login_node_without_a_driver_gets_the_compute_nodes(lab, real):
    job = at("/run/opengl-driver/lib", real, "app")
    assert spawn("run", "--", *job).out == "0 0"
    script = lab.cli("export", "--format", "profile.d").out
    assert output_of("sh", "-c", f"{script}app") == "100 100"
    assert output_of("sh", "-c", f'{script}"$@"', "sh", *job) == "0 0"


@pytest.mark.usefixtures("_sandboxed")
def test_a_components_own_libcuda_yields_to_the_hosts(lab, real):
    library(lab, "app/lib", 34)
    lab.realize()
    assert spawn("run", "--", *at("/run/opengl-driver/lib", real, "app")).out == "0 0"
