import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.consumers import (
    AWKWARD,
    AWKWARD_NAME,
    COMMAND,
    DUMP,
    awkward_recipe,
    dumps_in,
    output_of,
    toolkit,
)
from tests.support.lab import HOST_PYTHON, REPOSITORY, TFRECIPE, spawn

SHELLS = ["bash", *(pytest.param(shell, marks=pytest.mark.services) for shell in ("zsh", "fish"))]


@pytest.fixture
def cuda(lab, monkeypatch):
    """A realized recipe with a CUDA, for a user whose profile points at another."""
    toolkit(lab, "cuda")
    lab.write("nccl/lib/libnccl.so.2", "")
    lab.recipe(awkward_recipe('cuda.path = "../cuda"\nnccl.path = "../nccl"'), AWKWARD_NAME)
    environment = lab.realize().json["environment"]
    other = toolkit(lab, "other")
    monkeypatch.setenv("HOME", str(lab.folder))
    monkeypatch.setenv("PATH", f"{other}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{other}/lib64:/opt/mpi/lib")
    monkeypatch.setenv("CUDA_HOME", str(other))
    monkeypatch.setenv("CUDA_ROOT", str(other))
    return Path(environment)


def variables_in(lab, *words):
    changed = lab.cli("activate", "--json", *words).json["variables"]
    return {name: value for name, value in (os.environ | changed).items() if value is not None}


def test_the_recipes_cuda_replaces_the_hosts_and_the_jobs_variables_pass(lab, cuda):
    passing = {"LANG": "C", "CUDA_VISIBLE_DEVICES": "2,3", "SLURM_JOB_ID": "7"}
    outside = {**passing, "XLA_FLAGS": "--xla_dump_to=x", "LC_ALL": "", "LC_CTYPE": ""}
    lines = spawn("run", "--", "env", "-0", variables=outside).out.split("\0")
    inside = dict(line.split("=", 1) for line in lines if line)
    home = f"{cuda}/deps/cuda"
    assert (
        inside["LD_LIBRARY_PATH"]
        == f"{home}/lib64:{home}/extras/CUPTI/lib64:{cuda}/deps/nccl/lib:/opt/mpi/lib"
    )
    assert inside["PATH"] == f"{home}/bin:{os.environ['PATH'].partition(':')[2]}"
    assert inside["XLA_FLAGS"] == f"--xla_dump_to=x --xla_gpu_cuda_data_dir={home}"
    assert (inside["CUDA_HOME"], inside.get("CUDA_ROOT"), inside["LC_CTYPE"]) == (home, None, "")
    assert passing.items() <= inside.items()


def test_nvidias_wheels_are_a_cuda_too(lab, pypi):
    pypi.wheel(
        "nvidia_nvcc",
        "1",
        files={"nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc": "", "nvidia/cuda_nvcc/bin/ptxas": ""},
    )
    pypi.wheel("nvidia_nccl", "1", files={"nvidia/nccl/lib/libnccl.so.2": ""})
    lab.recipe(f'[components]\n{HOST_PYTHON}\nlibs.pypi = ["nvidia-nvcc", "nvidia-nccl"]')
    [wheels] = Path(lab.realize().json["environment"]).glob("lib/*/site-packages/nvidia")
    inside = variables_in(lab)
    assert f"{wheels}/nccl/lib" in inside["LD_LIBRARY_PATH"].split(":")
    assert f"{wheels}/cuda_nvcc/bin" in inside["PATH"].split(":")
    assert inside["CUDA_HOME"] == inside["XLA_FLAGS"].partition("=")[2] == f"{wheels}/cuda_nvcc"


def test_cudatoolkits_libdevice_is_put_where_xla_looks(lab, conda):
    conda.package("cudatoolkit", "10.0", files={"lib/libdevice.10.bc": "code"})
    lab.recipe('components.cuda.conda = ["cudatoolkit"]')
    lab.realize()
    home = variables_in(lab)["XLA_FLAGS"].partition("=")[2]
    assert Path(home, "nvvm/libdevice/libdevice.10.bc").read_text() == "code"


def test_the_users_own_packages_stay_out(lab, monkeypatch):
    lab.recipe(f"[components]\n{HOST_PYTHON}")
    lab.realize()
    monkeypatch.setenv("PYTHONPATH", str(lab.write("packages/mine.py", "").parent))
    program = "import importlib.util, site; print(importlib.util.find_spec('mine'), site.ENABLE_USER_SITE)"
    found = subprocess.check_output(["python", "-c", program], env=variables_in(lab), text=True)
    assert found == "None False\n"


def test_one_environment_replaces_another(lab, cuda, monkeypatch):
    lab.recipe("components.a = {}", "plain")
    lab.realize("plain")
    alone = variables_in(lab, "plain")
    for name, value in variables_in(lab, AWKWARD_NAME).items():
        monkeypatch.setenv(name, value)
    assert variables_in(lab, "plain") == alone
    monkeypatch.setenv("PATH", f"/mine:{os.environ['PATH']}")
    path = variables_in(lab, "plain")["PATH"]
    assert path.startswith("/mine:")
    assert str(cuda) not in path


@pytest.mark.parametrize("shell", SHELLS)
def test_deactivating_restores_what_was_there(cuda, shell):
    activate = (
        f"{COMMAND} activate | source" if shell == "fish" else f'eval "$({COMMAND} activate --shell {shell})"'
    )
    script = "; ".join([DUMP, activate, activate, DUMP, "deactivate", DUMP, "true"])
    before, inside, after = dumps_in(output_of(shell, "-c", script))
    assert (inside["TEXT"], inside["MORE"], inside["CUDA_HOME"]) == (AWKWARD, AWKWARD, f"{cuda}/deps/cuda")
    assert inside["PATH"].count(str(cuda)) == 1
    assert after == before


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_shows_the_recipe_and_outlasts_the_users_own_files(lab, cuda, shell):
    for file in (".bashrc", ".zshrc", "fish/config.fish"):
        lab.write(file, "export CUDA_HOME=/elsewhere; export READ=yes\n")
    # fish would otherwise leave a process behind that reads every manual page.
    lab.write("fish/generated_completions/none", "")
    folders = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_DATA_HOME", "TMPDIR"), str(lab.folder))
    variables = {**os.environ, **folders, "PYTHONPATH": str(REPOSITORY), "TERM": "dumb", "SHELL": shell}
    ours, theirs = pty.openpty()
    command, screen = ["setsid", "--ctty", "--wait", *TFRECIPE, "shell"], b""
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=variables) as process:
        os.close(theirs)
        os.write(ours, b"env > seen; exit 3\n")
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
    os.close(ours)
    assert process.returncode == 3, screen
    assert {f"CUDA_HOME={cuda}/deps/cuda", "READ=yes"} <= set((lab.folder / "seen").read_text().splitlines())
    assert ("(it's ?(id) [x]" if shell == "zsh" else f"({AWKWARD_NAME}) ") in screen.decode()
    assert not list(lab.folder.glob("tfrecipe-*"))


def test_a_shell_without_a_terminal_reads_its_commands_and_fails_with_125_for_itself(cuda):
    assert (
        spawn("shell", "--shell", "sh", input='echo "$CUDA_HOME"; exit 4', code=4).out
        == f"{cuda}/deps/cuda\n"
    )
    spawn("shell", "--shell", "no-such-shell", code=125, error="no-command")


@pytest.mark.services
def test_direnv_takes_one_line(lab, cuda):
    lab.write(".envrc", f'eval "$({COMMAND} activate --shell direnv)"\n')
    output_of("direnv", "allow")
    [inside] = dumps_in(output_of("direnv", "exec", ".", "sh", "-c", DUMP))
    assert (inside["TEXT"], inside["CUDA_HOME"], inside.get("CUDA_ROOT")) == (
        AWKWARD,
        f"{cuda}/deps/cuda",
        None,
    )
