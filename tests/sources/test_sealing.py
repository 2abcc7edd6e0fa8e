import io
import json
import tarfile

import pytest

from tfrecipe.files import CHUNK
from tfrecipe.store.placeholder import DEPS


@pytest.mark.parametrize("patched", [False, True])
def test_files_sealed_on_their_way_in_are_listed_truly(lab, patched):
    # The padded path lies across two blocks, and a member that comes twice frees an inode.
    members = [("big", bytes(CHUNK - 600) + DEPS.encode()), ("a", b"first\n"), ("a", b"old\n"), ("b", b"b")]
    with tarfile.open(lab.folder / "source.tar", "w") as tar:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755 if name == "b" else 0o644
            tar.addfile(member, io.BytesIO(content))
    lab.write("fix.patch", "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-old\n+new\n")
    patches = ', patches = [{ path = "../fix.patch" }]' * patched
    lab.recipe(f'components.data = {{ path = "../source.tar"{patches} }}')
    result = lab.realize("--only", "data").path("data")
    assert (result / "a").read_text() == ("new\n" if patched else "old\n")
    assert [(result / name).stat().st_mode & 0o777 for name in "ab"] == [0o444, 0o555]
    manifest = json.loads((result.parent / "manifest.json").read_text())
    assert {name for name, (_, _, names_deps) in manifest.items() if names_deps} == {"big"}
    assert lab.cli("verify", "--json").json["problems"] == []
