"""A folder to unpack into, with surroundings that must not change."""

from tests.support.archives import sha256
from tfrecipe.archive.unpack import unpack
from tfrecipe.files import remove_tree, walk
from tfrecipe.reporter import Reporter
from tfrecipe.store.store import Store


class Yard:
    """A destination some folders down, with files around it that must stay as they are."""

    def __init__(self, folder):
        self.folder, self.out, self.outside = folder, folder / "1/2/3/out", folder / "outside"
        self.out.mkdir(parents=True)
        for name in ("a", "lib/a", "include/a", "part/bin/a", "x86_64-conda-linux-gnu-gcc"):
            (self.outside / name).parent.mkdir(parents=True, exist_ok=True)
            (self.outside / name).write_text("mine\n")
        self.store = Store(folder / "store", Reporter())
        self.before = self.surroundings()

    def surroundings(self):
        found = walk(self.folder, lambda name: name in ("1/2/3/out", "store", "archive"))
        return {
            name: entry.is_dir() or (entry.stat().st_size, entry.stat().st_nlink) for name, entry in found
        }

    def file(self, data):
        (self.folder / "archive").write_bytes(data)
        return self.folder / "archive"

    def unpack(self, data):
        remove_tree(self.out)
        return unpack(self.file(data), self.out, "archive", strip=False)

    def download(self, data):
        (self.store.folder("downloads") / sha256(data)).write_bytes(data)
        return sha256(data)
