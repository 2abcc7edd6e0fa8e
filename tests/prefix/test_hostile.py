"""Whatever a package or a vendor's tree says, nothing outside its destination changes."""

import json

import pytest

from tests.support.archives import Link, tar, zip_of
from tests.support.registries import wheel
from tfrecipe.archive.compression import zstd
from tfrecipe.errors import FetchError
from tfrecipe.lockfile.pins import CondaFile
from tfrecipe.prefix import nvidia, toolchains
from tfrecipe.prefix.conda import install_conda
from tfrecipe.prefix.wheels import installed_wheel


@pytest.mark.parametrize("link", ["builds", "targets", "usr", "lib", "include"])
def test_a_vendor_tree_takes_nothing_from_beyond_a_link(yard, link):
    yard.unpack(tar({link: Link(str(yard.outside)), "lib64/libcudnn.so.8": ""}))
    nvidia.normalize_nvidia_tree(yard.out, "cuda")
    assert yard.surroundings() == yard.before


@pytest.mark.parametrize("link", ["lib64", "include", "bin"])
def test_a_conda_layout_adds_nothing_beyond_a_link(yard, link):
    files = {"lib/libcudart.so": "", "targets/x86_64-linux/include/cuda.h": ""}
    yard.unpack(tar({link: Link(str(yard.outside)), **files}))
    toolchains.normalize_toolchain(yard.out, "gcc")
    assert yard.surroundings() == yard.before


def install(yard, *packages, suffix=".tar.bz2"):
    """Each package is its members, and then what its list says if that is something else."""
    files = []
    for number, (members, *listed) in enumerate(packages):
        kinds = {
            name: "softlink" if isinstance(value, Link) else "hardlink" for name, value in members.items()
        }
        rows = [{"_path": name, "path_type": kinds.get(name, "directory")} for name in listed or members]
        index = {"name": f"p{number}", "version": "1", "build": "0", "build_number": 0}
        info = {
            "info/index.json": json.dumps(index),
            "info/paths.json": json.dumps({"paths_version": 1, "paths": rows}),
        }
        data = tar(info | members, "bz2")
        if suffix == ".conda":
            parts = {"info": info, "pkg": members}
            data = zip_of(
                {f"{part}-p{number}-1-0.tar.zst": zstd.compress(tar(of, "")) for part, of in parts.items()}
            )
        files.append(
            CondaFile(subdir="linux-64", filename=f"p{number}-1-0{suffix}", sha256=yard.download(data))
        )
    install_conda(files, yard.out, "/seen", yard.store)


@pytest.mark.parametrize("suffix", [".tar.bz2", ".conda"])
def test_no_conda_package_leads_out(yard, suffix):
    way = Link(str(yard.outside))
    for packages in [
        [({"f": ""}, "../new/folder")],
        [({"f": ""}, f"{yard.outside}/new")],
        [({"l": way},), ({"l/new": ""},)],
        [({"l": Link("m"), "m": way},), ({"l/new": ""},)],
        [({"l": Link("d"), "d/f": ""},), ({"l/m": way},), ({"d/m/new": ""},)],
        [({"conda-meta": way},)],
    ]:
        with pytest.raises(FetchError, match="outside"):
            install(yard, *packages, suffix=suffix)
    install(yard, ({"away": way, "d/f": "x", "l": Link("d")},), suffix=suffix)
    assert (yard.out / "l/f").read_text() == "x"


@pytest.mark.parametrize(
    "contents",
    [
        {"files": {"../../../../../../../new": ""}},
        {"files": {"/new": ""}},
        {"files": {"a-1.data/data/../../../../../../new": ""}},
        {"files": {"a-1.data/unknown/new": ""}},
        {"files": {"twice": "", "twice/new": ""}},
        {"entry_points": "[console_scripts]\n../../../../../new = a:main\n"},
        {"entry_points": "[console_scripts]\na = not a function\n"},
        {"entry_points": "no section"},
    ],
    ids=range(8),
)
def test_no_wheel_leads_out(yard, contents):
    digest = yard.download(wheel("a", "1", **contents))
    with pytest.raises(FetchError, match="cannot install a-1"):
        installed_wheel(yard.store.download(digest), "a-1-py3-none-any.whl", digest, "3.11", yard.store)
