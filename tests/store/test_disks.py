"""Disks that are full, lose power, or lack what others have."""

import fcntl
import os
import struct
import subprocess
from pathlib import Path

import pytest

from tests.support.conditions import under
from tests.support.daemons import program
from tests.support.lab import spawn
from tests.support.world import contents, results
from tfrecipe.files import remove_tree


class SmallDisk:
    """A tmpfs at the store's place, which only commands with `prefix` see."""

    def __init__(self, holder, place):
        self.place, self.seen = place, Path(f"/proc/{holder.pid}/root{place}")
        self.prefix = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        self.prefix.append(f"--wd={os.getcwd()}")

    def leave(self, kilobytes):
        """Fill it but for so much."""
        (ballast := self.seen / ".ballast").unlink(missing_ok=True)
        free = os.statvfs(self.seen)
        with ballast.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, max(1, free.f_bavail * free.f_frsize - (kilobytes << 10)))

    def cli(self, *words, code=0, error=None):
        return spawn(*words, code=code, error=error, prefix=self.prefix)


@pytest.fixture
def disk(lab, _sandboxed):
    lab.store.mkdir()
    script = 'mount -t tmpfs -o size=16m,mode=755 small "$0" && echo && cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, lab.store]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield SmallDisk(holder, lab.store)


def test_a_disk_that_fills_at_any_point_gives_exit_6_and_a_sound_store(world, disk):
    """The store is on another device than the project, too."""
    waiver = '[waive]\ndisk-space = "to meet the full disk itself"\n[components]'
    world.edit("recipes/demo.toml", "[components]", waiver)
    for kilobytes in (0, 60, 400, 2000, 3500):
        disk.leave(kilobytes)
        failure = disk.cli("realize", "--json", code=6)
        assert failure.json["error"]["code"] == "disk-full", failure.err
        disk.cli("verify")
    disk.leave(16_000)
    disk.cli("realize")
    disk.cli("verify")
    assert (next(disk.seen.glob("entries/*-app/out")) / "built").read_text() == "howdy\nfrom git\nrest\n"


def test_a_build_that_fills_the_disk_exits_6_and_gc_can_make_room(lab, disk):
    lab.recipe("""components.big.build.run = 'head -c 99000000 /dev/zero > "$out/zeros" || exit 9'""")
    disk.cli("realize", code=6, error="disk-full")
    disk.leave(0)
    assert disk.cli("gc", "--older-than", "0", "--json").json["freed"] > 10_000_000


def test_a_conda_package_that_fills_the_disk_is_reported_as_that(lab, conda, disk):
    conda.package("big", "1", files={"share/zeros": "0" * 20_000_000})
    lab.recipe('components.big.conda = ["big"]')
    assert "tfrecipe gc" in disk.cli("realize", code=6, error="disk-full").err


@pytest.mark.parametrize("spares", [True, False], ids=["with spare files", "an older store"])
def test_gc_makes_room_though_no_file_can_be_created(lab, disk, spares):
    for text in "123":
        lab.recipe(f'components.a.path = "../{lab.write(f"src{text}/text", text).parent.name}"')
        disk.cli("realize")
    disk.cli("rollback")
    for spare in () if spares else list(disk.seen.glob("locks/spare-*")):
        spare.unlink()
    disk.leave(0)
    usage = os.statvfs(disk.seen)
    limit = f"remount,nr_inodes={usage.f_files - usage.f_ffree}"
    subprocess.run(
        [*disk.prefix, "mount", "--options-mode=ignore", "-o", limit, "small", disk.place], check=True
    )
    assert os.statvfs(disk.seen).f_ffree == 0
    # This frees nothing, and so must hand back what it borrowed.
    assert disk.cli("gc", "--json").json["removed"] == []
    removed = disk.cli("gc", "--older-than", "0", "--json").json["removed"]
    assert [Path(item["path"]).name for item in removed if item["kind"] == "generation"] == ["1", "3"]
    assert os.statvfs(disk.seen).f_ffree > 20
    disk.cli("verify")
    assert disk.cli("run", "--", "sh", "-c", 'cat "$TFRECIPE_ENV/deps/a/text"').out == "2"


@pytest.mark.parametrize(
    "refusals", [("flock=ENOSYS", "link=EPERM"), ("flock=EBADF", "link=EXDEV", "syncfs=ENOSYS")]
)
def test_a_file_system_without_flock_or_hard_links_gives_the_same_bytes(world, refusals):
    # These refusals hold for every file system, and conda packages need `flock` on one.
    world.edit("recipes/demo.toml", 'tool.conda = ["tool"]', "")
    world.realize()
    expected = results(world.store)
    remove_tree(world.store)
    prefix = under(*(f"--refuse={refusal}" for refusal in refusals))
    spawn("realize", prefix=prefix)
    spawn("gc", "--older-than", "0", prefix=prefix)
    assert spawn("run", "--", "python", "-c", "import lib; lib.main()", prefix=prefix).out == "lib 1\n"
    assert results(world.store) == expected
    assert {path.stat().st_nlink for path in world.store.glob("entries/**/lib.py")} == {1}


NO_FLOCK_IN_THE_STORE = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
int flock(int descriptor, int operation) {
    char link[64], path[4096] = "";
    sprintf(link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, STORE)) return errno = ENOLCK, -1;
    return syscall(SYS_flock, descriptor, operation);
}
"""


@pytest.mark.services
def test_conda_packages_are_solved_and_installed_in_a_store_without_flock(world, tmp_path):
    world.realize()
    expected = results(world.store)
    for made in (world.store, world.folder / "locks"):
        remove_tree(made)
    compiling = [
        "gcc",
        "-shared",
        "-fPIC",
        f'-DSTORE="{world.store}"',
        "-o",
        tmp_path / "shim.so",
        "-xc",
        "-",
    ]
    subprocess.run(compiling, input=NO_FLOCK_IN_THE_STORE, text=True, check=True)
    spawn("realize", variables={"LD_PRELOAD": str(tmp_path / "shim.so")})
    assert results(world.store) == expected
    assert not list(world.store.glob("cache/conda-*/*"))


def test_builds_may_run_on_another_device_than_the_store(lab, disk, monkeypatch):
    monkeypatch.setenv("TFRECIPE_BUILD_DIR", str(disk.place))
    monkeypatch.setenv("TFRECIPE_HOME", str(home := lab.folder / "home"))
    lab.recipe("""components.a.build.run = 'cd "$out"; mkdir d; echo x > d/f; ln -s d/f l; chmod 500 d'""")
    assert (disk.cli("realize", "--json").path("a") / "l").read_text() == "x\n"
    disk.cli("verify")
    remove_tree(home)


@pytest.mark.parametrize("count", [1, 40], ids=["file by file", "all at once"])
def test_what_cannot_be_synced_is_not_published(lab, count):
    lab.recipe(f"""components.a.build.run = 'cd "$out"; touch $(seq {count})'""")
    lab.realize()
    remove_tree(next(lab.store.glob("entries/*-a")))
    assert "Input/output error" in (
        failure := spawn("realize", "--verbose", code=6, prefix=under("--refuse", "sync=EIO")).err
    )
    assert "build a" in failure
    assert not list(lab.store.glob("entries/*-a"))


@pytest.mark.heavy
def test_a_power_cut_loses_nothing_that_was_published(world, tmp_path):
    """Needs root and a loop device. ext4 is told to drop all that it has not yet written."""
    with (image := tmp_path / "disk").open("wb") as file:
        file.truncate(200 << 20)
    subprocess.run([program("mkfs.ext4"), "-q", image], check=True)
    world.store.mkdir()
    mount = ["mount", "-o", "loop,commit=600,noauto_da_alloc", image, world.store]
    subprocess.run(mount, check=True)
    try:
        for words in (["--only", "app"], []):
            spawn("realize", *words)
            before = results(world.store)
            (world.store / "unsynced").write_text("text")
            shut_down, without_flushing = 0x8004587D, struct.pack("I", 2)
            fcntl.ioctl(descriptor := os.open(world.store, os.O_RDONLY), shut_down, without_flushing)
            os.close(descriptor)
            subprocess.run(["umount", world.store], check=True)
            subprocess.run(mount, check=True)
            assert contents(world.store / "unsynced") == {}
            assert results(world.store) == before
            spawn("verify")
    finally:
        subprocess.run(["umount", world.store], check=True)
