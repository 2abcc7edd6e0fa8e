"""A TensorFlow build loads a libstdc++ that is new enough for the NVIDIA libraries beside it."""

import pytest

from tfrecipe.build.kinds.cuda_root import offer_cxx_runtime


def prefix(folder, release, libraries="lib"):
    (lib := folder / libraries).mkdir(parents=True)
    (lib / f"libstdc++.so.6.0.{release}").write_text(folder.name)
    (lib / f"libstdc++.so.6.0.{release}-gdb.py").write_text("")
    (lib / "libstdc++.so.6").symlink_to(f"libstdc++.so.6.0.{release}")
    (lib / "libgcc_s.so.1").write_text(folder.name)
    return folder


@pytest.mark.parametrize(
    ("system", "nccl", "gcc", "offered"),
    [(30, 34, 9, "nccl"), (30, 31, 33, "gcc"), (34, 34, 28, None), (34, 30, 28, None)],
)
def test_the_newest_is_offered_and_never_hides_a_newer_one_of_the_system(
    tmp_path, system, nccl, gcc, offered
):
    components = [prefix(tmp_path / "nccl", nccl), prefix(tmp_path / "gcc", gcc)]
    offer_cxx_runtime(
        tmp_path / "lib64", components, prefix(tmp_path / "usr", system, "lib/x86_64-linux-gnu")
    )
    found = {file.name: file.read_text() for file in tmp_path.glob("lib64/*")}
    assert found == (dict.fromkeys(["libstdc++.so.6", "libgcc_s.so.1"], offered) if offered else {})
