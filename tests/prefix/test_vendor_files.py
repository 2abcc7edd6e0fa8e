"""NVIDIA's and Bazel's files are unpacked, never run; those behind a login are imported."""

import re

import pytest

from tests.support import vendor
from tests.support.archives import Link, Program, sha256, tar
from tests.support.server import status


def realized(lab, role, version, data, *updates, code=0):
    lab.write("download", data)
    urls = ", ".join(
        f'{{ url = "{lab.write(f"update{n}", update).as_uri()}" }}' for n, update in enumerate(updates)
    )
    lab.recipe(f'components.{role} = {{ version = "{version}", path = "../download", updates = [{urls}] }}')
    outcome = lab.realize(code=code)
    return outcome if code else outcome.path(role)


def later_runfile(version, split):
    """10.1 and 10.2 keep the toolkit in one folder, beside cuBLAS; from 11 on, each part has a folder."""
    members = {"builds/cuda_samples/bin/sample": "", "builds/NVIDIA-Linux-x86_64.run": vendor.TRAP}
    for name, content in vendor.toolkit(version).items():
        part = "libcublas" if "cublas" in name else f"cuda_{name.split('/')[0]}" if split else "cuda-toolkit"
        for classic, inner in (("include", "include"), ("lib64", "lib")):
            if name.startswith(classic):
                members[f"builds/{part}/{classic}"] = Link(f"targets/x86_64-linux/{inner}")
                name = name.replace(classic, f"targets/x86_64-linux/{inner}")
        members[f"builds/{part}/{name}"] = content
    return vendor.runfile(members)


def with_old_header(runfile):
    """Before makeself 2.4, the header's length stood only in the commands that use it."""
    lines = re.search(rb'^skip="(\d+)"', runfile, re.MULTILINE)
    return runfile.replace(lines[0], b"", 1).replace(b'head -n "$skip"', b"head -n " + lines[1])


@pytest.mark.services
@pytest.mark.parametrize(
    ("version", "make"),
    [
        ("9.1.85", vendor.nested_cuda_runfile),
        ("8.0.61", lambda version: with_old_header(vendor.nested_cuda_runfile(version))),
        ("10.1.105", lambda version: later_runfile(version, split=False)),
        ("11.8.89", lambda version: later_runfile(version, split=True)),
    ],
    ids=["nested", "old header", "10.1", "11"],
)
def test_every_runfile_gives_one_classic_toolkit(lab, version, make):
    root = realized(lab, "cuda", version, make(version))
    assert all((root / name).is_file() for name in vendor.toolkit(version))
    assert (root / "lib/libcudart.so").read_text() == f"libcudart {version}"
    assert not (root / "bin/sample").exists()


@pytest.mark.services
def test_an_update_runfile_replaces_its_library(lab):
    update = vendor.runfile(
        {"payload/patch/lib64/libcublas.so.9.1.181": "newer", "install_patch.pl": vendor.TRAP}
    )
    root = realized(lab, "cuda", "9.1", vendor.nested_cuda_runfile("9.1.85"), update)
    assert (root / "lib64/libcublas.so").read_text() == "newer"


@pytest.mark.parametrize(("elf_class", "is_kept"), [(b"\x01", False), (b"\x02", True)], ids=["32", "64"])
def test_32_bit_libraries_in_lib_do_not_replace_those_in_lib64(lab, elf_class, is_kept):
    elf = b"\x7fELF" + elf_class
    others = {"lib/libother.so": elf} | ({} if is_kept else {"lib/libcudart.so.7.5.18": elf})
    root = realized(lab, "cuda", "7.5.18", tar(vendor.toolkit("7.5.18") | others))
    assert (root / "lib64/libcudart.so").read_text() == "libcudart 7.5.18"
    assert (root / "lib64/libother.so").exists() == is_kept


def test_cudnn_comes_from_its_two_debian_packages(lab):
    runtime = vendor.deb(vendor.library("./usr/lib/x86_64-linux-gnu", "libcudnn", "7", "7.1.3"))
    headers = vendor.deb({"./usr/include/x86_64-linux-gnu/cudnn_v7.h": vendor.cudnn_header("7.1.3")})
    root = realized(lab, "cudnn", "7.1.3", runtime, headers)
    assert (root / "lib64/libcudnn.so").read_text() == "libcudnn 7.1.3"
    assert "CUDNN_MAJOR 7" in (root / "include/cudnn.h").read_text()


def test_a_bazel_installer_is_opened_as_the_zip_that_it_holds(lab):
    root = realized(lab, "bazel", "0.12.0", vendor.bazel_installer(Program("#!/bin/sh\n")))
    assert (root / "bazel-real").stat().st_mode & 0o100


@pytest.mark.parametrize(
    ("role", "stated", "data", "found"),
    [
        ("cudnn", "7.1.3", vendor.cudnn_archive("7.1.2"), "7.1.2"),
        ("nccl", "2.1", vendor.nccl_archive("2.10.3"), "2.10.3"),
        ("cuda", "9.1.85", tar(vendor.toolkit("9.0.176")), "9.0"),
    ],
    ids=["cudnn", "nccl", "cuda"],
)
def test_headers_that_contradict_the_recipe_are_refused(lab, role, stated, data, found):
    for _ in range(2):
        assert (
            f"says {stated}, but the headers in download say {found}"
            in realized(lab, role, stated, data, code=4).err
        )


def test_files_behind_a_login_are_listed_together_and_imported_by_hash(lab, server):
    files = {"cudnn": vendor.cudnn_archive("7.1.3"), "nccl": vendor.nccl_archive("2.1.15"), "big": b"big"}
    login = status(200, b"<html>", Content_Type="text/html")
    lines = [
        f'{name} = {{ url = "{server.serve(f"/{name}.bin", files[name] if name == "big" else login)}", sha256 = "{sha256(data)}"'
        + (" }" if name == "big" else f', manual = "the page of {name}" }}')
        for name, data in files.items()
    ]
    lab.recipe("\n".join(["[components]", *lines]))
    message = lab.realize(code=4).err
    for name in ("cudnn", "nccl"):
        assert all(fact in message for fact in (f"{name}.bin", f"the page of {name}", sha256(files[name])))
    assert lab.stored("downloads") == []
    for name, data in {
        "first (1).tgz": files["cudnn"],
        "sub/second": files["nccl"],
        "holiday.jpg": b"x",
    }.items():
        lab.write(f"Downloads/{name}", data)
    assert "Imported 2 files, and passed over 1" in lab.cli("import", "Downloads").out
    assert lab.realize().err.count("NVIDIA's licence terms") == 2
    assert lab.realize().err == ""


def test_the_driver_is_fetched_only_on_request_and_never_installed(lab, server):
    lab.recipe(
        f'components.driver = {{ version = "390.48", url = "{server.serve("/d.run", b"x")}", sha256 = "{sha256(b"x")}" }}'
    )
    lab.cli("fetch")
    assert not server.requests
    assert f"sudo sh {lab.store}/downloads/{sha256(b'x')}" in lab.cli("fetch", "--only", "driver").err
