"""A `host` component's files are part of the key of each build that sees it."""

import os
import sys
import venv

import pytest

from tfrecipe.build import plan
from tfrecipe.sources import host_files

HEADERS = {
    "cudnn": "#define CUDNN_MAJOR 8\n#define CUDNN_MINOR 9\n#define CUDNN_PATCHLEVEL 7\n",
    "nccl": "#define NCCL_MAJOR 2\n#define NCCL_MINOR 18\n#define NCCL_PATCH 1\n",
}


def install(lab, name, file):
    for role, text in HEADERS.items():
        lab.write(f"opt/include/{role}.h", text)
    for program, answer in (("nvcc", "release 12.2, V12.2.140"), ("gcc", "12.3.0")):
        lab.write(f"opt/bin/{program}", f"#!/bin/sh\necho {answer}\n").chmod(0o755)
    lab.recipe(
        f"""
        [components]
        {name} = {{ host = true, prefix = "../opt" }}
        user = {{ needs = ["{name}"], build.run = 'cp "$deps/{name}/{file}" "$out/copy"' }}
        """
    )
    return lab.write(f"opt/{file}", "one")


def replace_quietly(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("cudnn", "lib64/libcudnn_ops.so.8"),
        ("nccl", "lib/x86_64-linux-gnu/libnccl_static.a"),
        ("cuda", "nvvm/libdevice/libdevice.10.bc"),
        ("gcc", "libexec/gcc/x86_64-linux-gnu/12/cc1plus"),
        ("plain", "share/data"),
    ],
)
def test_a_replaced_file_of_the_same_size_and_time_rebuilds(lab, monkeypatch, name, file):
    monkeypatch.setattr(host_files, "_TICK_NS", 0)  # so that the store remembers the hashes
    path = install(lab, name, file)
    lab.realize()
    path.touch()
    assert not lab.realize().built
    replace_quietly(path, "two")
    assert (lab.realize().path("user") / "copy").read_text() == "two"


def test_a_folder_behind_a_link_counts_and_a_neighbour_does_not(lab):
    install(lab, "cudnn", "include/cudnn.h")
    lab.write("opt/include/cudnn.h", HEADERS["cudnn"])
    library = lab.write("elsewhere/libcudnn.so", "one")
    (lab.folder / "opt/lib").symlink_to(library.parent)
    lab.realize()
    lab.write("elsewhere/libother.so", "x")
    assert not lab.realize().built
    library.write_text("two")
    assert lab.realize().built == {"user"}


def test_a_result_under_the_former_key_serves_until_a_file_changes(lab, monkeypatch):
    path = install(lab, "cudnn", "lib/libcudnn.so")
    with monkeypatch.context() as former:
        former.setattr(plan, "survey_host", lambda *_: None)
        first = lab.realize().path("user")
    assert lab.realize().path("user") == first
    replace_quietly(path, "two")
    assert (lab.realize().path("user") / "copy").read_text() == "two"


def test_a_virtualenv_as_the_prefix_is_not_silently_taken_for_its_base(lab):
    venv.create(lab.folder / "mine", symlinks=True)
    lab.recipe(f'components.python = {{ host = true, prefix = "{lab.folder}/mine" }}')
    (warning,) = lab.realize("--dry-run").warnings
    assert os.path.realpath(sys.base_prefix) in warning
    (lab.folder / "base").symlink_to(sys.base_prefix)
    lab.edit("recipes/demo.toml", "/mine", "/base")
    assert not lab.realize("--dry-run").warnings
