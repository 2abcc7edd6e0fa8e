"""`inspect` on the quick start's own wheel, which its tests have built by now or will reuse."""

from pathlib import Path

import pytest

from tests.support.binaries import assert_agrees_with_the_tools

pytestmark = pytest.mark.xdist_group("quick-start")

OP = "tf2.15-cuda12.2-op"


def test_inspect_agrees_with_readelf_and_cuobjdump_on_our_own_wheel(real_store, tmp_path):
    realized = real_store("realize", OP, "--locked", "--json")
    assert [warning for warning in realized.warnings if ".so" in warning] == []
    (wheel,) = realized.json["wheels"]
    found = real_store("inspect", wheel, "--against", OP, "--json").json
    assert (found["sass"], found["ptx"], found["verdict"]) == (["8.0", "9.0"], ["9.0"], "ok")
    assert_agrees_with_the_tools(found, wheel, Path(realized.json["environment"], "bin/cuobjdump"), tmp_path)
