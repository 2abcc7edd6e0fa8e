"""Makes the archives, and serves them. Each runs as a process of its own, which keeps the timer small.

python -m benchmarks.payloads make|make-huge|serve FOLDER
"""

import itertools
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Callable
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import IO, Any

from isal import igzip

from tfrecipe.archive.compression import zstd

SMALL_FILES = 20_000
_LARGE, _SMALL = "nvidia-nccl-cu12==2.27.5", "tensorflow-cpu==2.15.1"


def _wheel(spec: str, folder: Path) -> Path:
    choice = ["--python-version", "3.11", "--only-binary", ":all:", "--no-deps"]
    subprocess.run([sys.executable, "-m", "pip", "download", *choice, "-d", folder, spec], check=True)
    return next(folder.glob(f"{spec.partition('=')[0].replace('-', '_')}*.whl"))


def make(folder: Path) -> None:
    """Real files: NCCL's, and TensorFlow's small ones as often as it takes."""
    with zipfile.ZipFile(wheel := _wheel(_LARGE, folder)) as large:
        large.extractall(folder / "large")
    wheel.rename(folder / "large.zip")
    with zipfile.ZipFile(wheel := _wheel(_SMALL, folder)) as small:
        members = [one for one in small.infolist() if not one.is_dir() and one.file_size < 32_000]
        for copy, member in itertools.islice(itertools.product("abcd", members), SMALL_FILES):
            small.extract(member, folder / "small" / copy)
    wheel.unlink()
    subprocess.run(["tar", "cf", "large.tar", "large"], cwd=folder, check=True)
    with (folder / "large.tar").open("rb") as plain, zstd.open(folder / "large.tar.zst", "wb") as packed:
        shutil.copyfileobj(plain, packed)
    script = "xz -0 -T1 -k large.tar & gzip large.tar -c > large.tar.gz; wait $!; tar czf small.tar.gz small"
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    (folder / "large.tar").unlink()


def make_huge(folder: Path) -> None:
    """Four files of 1 GB of noise."""
    with (
        open("/dev/urandom", "rb") as noise,
        igzip.open(folder / "huge.tar.gz", "wb", 0) as packed,
        tarfile.TarFile(mode="w", fileobj=packed, copybufsize=1 << 20) as tar,
    ):
        for number in range(4):
            member = tarfile.TarInfo(f"huge/{number}")
            member.size = 10**9
            tar.addfile(member, noise)


class _Files(SimpleHTTPRequestHandler):
    def copyfile(self, source: IO[bytes], outputfile: object) -> None:
        self.connection.sendfile(source)

    def log_message(self, *_: Any) -> None:
        pass


def serve(folder: Path) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=os.fspath(folder)))
    print(server.server_port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    actions: dict[str, Callable[[Path], None]] = {"make": make, "make-huge": make_huge, "serve": serve}
    actions[sys.argv[1]](Path(sys.argv[2]))
