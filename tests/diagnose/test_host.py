"""The probes, on this machine and on folders laid out like other machines' /proc and /sys."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import attrs
import pytest

from tests.support.binaries import library
from tfrecipe.catalog.loader import load_catalog
from tfrecipe.diagnose.host import resources, userns
from tfrecipe.diagnose.host.checks import driver_findings, shadow_findings
from tfrecipe.diagnose.host.disks import probe_disk
from tfrecipe.diagnose.host.ld_so import Loader
from tfrecipe.diagnose.host.nvidia import Gpu, probe_nvidia

CLOSED = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  {}  Tue Oct 8 03:22:07 UTC 2024\nGCC version:  gcc version 12.2.0\n"
OPEN = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  {}  Release Build\n"
CARD = "sys/bus/pci/devices/0000:01:00.0"
GB = 10**9


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


def lay(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def install(folder, soname, version):
    library(folder / f"{soname.partition('.so')[0]}.so.{version}", flags=[f"-Wl,-soname,{soname}"])
    (folder / soname).symlink_to(f"{soname.partition('.so')[0]}.so.{version}")


def probe(root, timeout=20, **options):
    return probe_nvidia(load_catalog(), timeout, root=root, **options)


def rules(root, variables=None, timeout=20):
    copies = Loader(variables or {}, root).nvidia_copies()
    return [(finding.rule, finding.level) for finding in driver_findings(probe(root, timeout), copies)]


@pytest.fixture
def _no_smi(monkeypatch):
    which = shutil.which
    monkeypatch.setattr(
        shutil, "which", lambda name, **more: None if name == "nvidia-smi" else which(name, **more)
    )


@pytest.mark.parametrize(
    ("driver", "name", "capability"),
    [
        ("352.63", "Tesla K80", "3.7"),
        ("390.46", "GeForce GTX 1080 Ti", "6.1"),
        ("470.256.02", "Tesla V100-SXM2-16GB", "7.0"),
        ("580.82.07", "NVIDIA Card To Come", "14.0"),
    ],
)
def test_old_drivers_name_the_card_and_new_ones_its_capability(root, cards, driver, name, capability):
    cards(driver, (name, capability), (name, capability))
    found = probe(root)
    assert (found.driver, found.smi_error) == (driver, None)
    assert found.gpus == (Gpu(name=name, capability=capability, memory_mb=11441),) * 2


def test_values_that_a_card_does_not_tell(root, program):
    program(
        "nvidia-smi",
        "printf 'Tesla T4, 535.54.03, [N/A], [N/A]\\r\\nOdd, 535.54.03, [Not Supported], [N/A]\\n'",
    )
    assert probe(root).gpus == (Gpu(name="Tesla T4", capability="7.5"), Gpu(name="Odd", capability=None))
    assert rules(root) == [("unknown-card", "warn")]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("sleep 600 & sleep 600", ("nvidia-smi-hangs", "warn")),
        (
            "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18",
            ("driver-mismatch", "refuse"),
        ),
        (
            "echo 'Unable to determine the device handle for GPU 0000:01:00.0: Unknown Error'; exit 15",
            ("nvidia-smi-fails", "warn"),
        ),
        ("printf '\\377\\0'; kill -SEGV $$", ("nvidia-smi-fails", "warn")),
        ("#!/no/such/interpreter", ("nvidia-smi-fails", "warn")),
    ],
    ids=["hangs", "mismatch", "lost", "crashes", "cannot-start"],
)
def test_a_broken_nvidia_smi_is_a_finding(root, program, script, expected):
    program("nvidia-smi", script)
    assert expected in rules(root, timeout=0.3 if "sleep" in script else 20)


def test_the_kernel_alone_can_name_card_and_driver(root, program):
    program("nvidia-smi", "exit 9")
    lay(
        root,
        {
            "proc/driver/nvidia/version": OPEN.format("565.77"),
            "proc/driver/nvidia/gpus/0000:01:00.0/information": "Model: \t\t NVIDIA GeForce RTX 3060\nIRQ: 33\n",
        },
    )
    found = probe(root, thorough=False)
    assert (found.driver, found.gpus[0].capability, found.smi_error) == ("565.77", "8.6", None)
    assert "the driver is not loaded" in probe(root).smi_error


@pytest.mark.usefixtures("_no_smi")
def test_no_card_no_driver_and_nouveau(root):
    assert rules(root) == [("no-gpu", "warn")]
    lay(root, {f"{CARD}/vendor": "0x10de\n", f"{CARD}/class": "0x030200\n"})
    assert rules(root) == [("driver-absent", "refuse")]
    (root / CARD / "driver").symlink_to("../../../bus/pci/drivers/nouveau")
    assert rules(root) == [("driver-nouveau", "refuse")]


def test_the_kernel_module_is_held_to_the_libcuda_that_is_picked(root, cards):
    cards("352.63", ("Tesla K80", "3.7"))
    lay(root, {"proc/driver/nvidia/version": CLOSED.format("352.63")})
    assert rules(root) == [("libcuda-absent", "refuse")]
    install(root / "usr/lib64", "libcuda.so.1", "352.63")
    assert rules(root) == []
    for folder, rule in [
        ("new", "driver-mismatch"),
        ("stubs", "libcuda-stub"),
        ("compat", "driver-forward-compatibility"),
    ]:
        install(root / folder, "libcuda.so.1", "361.93.02")
        assert [name for name, _ in rules(root, {"LD_LIBRARY_PATH": str(root / folder)})] == [rule]


def test_every_copy_is_listed_with_the_one_that_is_picked(root):
    install(root / "usr/lib64", "libcudnn.so.7", "7.0.5")
    install(root / "conda/lib", "libcudnn.so.7", "7.1.3")
    install(root / "usr/local/cuda-9.1/extras/CUPTI/lib64", "libcupti.so.9.1", "9.1.85")
    copies = Loader({"LD_LIBRARY_PATH": f"/absent:{root}/conda/lib"}, root).nvidia_copies()
    assert [(c.component, c.version, c.picked) for c in copies] == [
        ("cudnn", "7.1.3", True),
        ("cudnn", "7.0.5", False),
        ("cupti", "9.1.85", False),
    ]
    (finding,) = shadow_findings(copies)
    assert "picks 7.1.3" in finding.message


def test_the_loaders_cache_reads_as_ldconfig_lists_it():
    listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True, check=True).stdout
    entries = re.findall(r"(\S+) \(libc6,x86-64.*\) => (.+)", listing)
    assert Loader({}).cache == {name: Path(path) for name, path in reversed(entries)} != {}


def test_the_disk_of_a_folder_that_does_not_exist_yet(tmp_path):
    disk = probe_disk(tmp_path / "not/yet", with_quota=False)
    listed = subprocess.run(["df", "--output=fstype,target", tmp_path], capture_output=True, text=True).stdout
    assert listed.splitlines()[1].split() == [disk.file_system, str(disk.mount)]
    assert disk.writable
    assert 0 < disk.free_bytes <= shutil.disk_usage(tmp_path).total


@pytest.mark.parametrize(
    ("kind", "name", "row"),
    [
        ("nfs4", "quota", "server:/home 900* 800 1000 1700000000 70 0 100 0"),
        ("lustre", "lfs", "{mount}\n  900* 800 1000 6d23h 70 0 100 -"),
    ],
)
def test_a_quota_limits_the_room(root, tmp_path, program, kind, name, row):
    (mount := tmp_path / "my home").mkdir()
    lay(
        root,
        {
            "proc/self/mounts": "/dev/a / ext4 rw 0 0\nserver:/home {} {} rw 0 0\n".format(
                str(mount).replace(" ", "\\040"), kind
            )
        },
    )
    program(name, f"echo '/dev/a 1 2 3 0 4 5 6 0\n{row.format(mount=mount)}'; exit 1")
    disk = probe_disk(mount / "store", with_quota=True, root=root)
    assert (disk.file_system, disk.room, disk.room_for_files) == (kind, 100 << 10, 30)
    assert [finding.rule for finding in resources.place_findings(disk, "X", builds_here=True)] == [
        "build-on-network-disk"
    ]
    assert not list(resources.place_findings(disk, "X", builds_here=False))


@pytest.mark.parametrize(
    ("free", "inodes", "expected"),
    [
        (9 * GB, None, []),
        (3 * GB, None, [("disk-space", "warn")]),
        (GB, None, [("disk-space", "refuse")]),
        (None, 500, [("disk-inodes", "warn")]),
        (None, 0, [("disk-inodes", "refuse")]),
    ],
)
def test_only_what_cannot_fit_is_refused(tmp_path, free, inodes, expected):
    disk = attrs.evolve(probe_disk(tmp_path, False), free_bytes=free, free_inodes=inodes)
    found = resources.disk_findings(disk, resources.ResourceEstimate(download=GB, unpack=GB, results=3))
    assert [(finding.rule, finding.level) for finding in found] == expected


def test_the_sandbox_trial_agrees_with_bubblewrap(bubblewrap, monkeypatch):
    if (found := shutil.which("bwrap")) and os.stat(found).st_mode & 0o4000:
        pytest.skip("this bubblewrap is setuid")
    assert userns.probe_sandbox().works == bool(bubblewrap)


def test_the_fix_names_the_setting_that_forbids_the_sandbox(root, program, monkeypatch):
    program("bwrap", "exit 1")
    monkeypatch.setattr(userns, "_TRIAL", "raise SystemExit('denied')")
    lay(
        root,
        {
            "proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n",
            "proc/sys/user/max_user_namespaces": "9\n",
        },
    )
    found = userns.probe_sandbox(root)
    assert (found.works, found.obstacle) == (False, "denied")
    assert "sysctl kernel.apparmor_restrict_unprivileged_userns=0" in found.fix
