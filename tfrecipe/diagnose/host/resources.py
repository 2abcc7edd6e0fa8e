"""Check whether disk and memory suffice for the work that is left."""

from collections.abc import Iterator

import attrs

from tfrecipe.catalog.model import REFUSE, WARN
from tfrecipe.catalog.rules import Finding
from tfrecipe.diagnose.host.disks import Disk
from tfrecipe.text import human_size, pluralize

# Toolchains and wheels unpack to three to five times their size, in files of about 50 kB.
_UNPACKED, _FILE_SIZE = 4, 50_000
_NETWORK_FILE_SYSTEMS = (
    "nfs",
    "nfs4",
    "cifs",
    "smb3",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "afs",
    "9p",
    "fuse.sshfs",
)
_MOVE = "Free some space (`tfrecipe gc`), or point TFRECIPE_HOME at a larger disk."


@attrs.frozen(kw_only=True)
class ResourceEstimate:
    """Estimates the remaining work.

    It counts bytes to download, bytes of archives to unpack, results to make, and one job's memory for each
    build.
    """

    download: int = 0
    unpack: int = 0
    # How many files are in neither total, because their size is not on record.
    unsized: int = 0
    results: int = 0
    # What builds are known to write. Most builds' output is unknown, and is left out.
    build: int = 0
    job_memory: dict[str, int] = attrs.Factory(dict)


def disk_findings(disk: Disk, estimate: ResourceEstimate) -> Iterator[Finding]:
    """Report too little space or too few inodes.

    Space is grounds for refusal only if the work cannot fit even when no archive grows in unpacking.
    """
    if not estimate.results:
        return
    least = estimate.download + estimate.unpack
    likely = estimate.download + _UNPACKED * estimate.unpack + estimate.build
    if disk.room is not None and (disk.room < likely or not disk.room):
        left = "your quota leaves" if disk.room == disk.quota_bytes else "it has"
        certain = disk.room <= least
        need = f"at least {human_size(least)}, and " if certain else ""
        uncounted = [f"{pluralize(estimate.unsized, 'file')} of unknown size"] if estimate.unsized else []
        uncounted += ["what the builds write"] if estimate.job_memory and not estimate.build else []
        caveat = f" (a lower bound, without {' and '.join(uncounted)})" if uncounted else ""
        message = (
            f"the work needs {need}about {human_size(likely)} in {disk.path}{caveat}, "
            f"but {left} {human_size(disk.room)}"
        )
        yield _finding("disk-space", REFUSE if certain else WARN, "disk", message, _MOVE)
    files = disk.room_for_files
    if files is not None and files < estimate.results + _UNPACKED * estimate.unpack // _FILE_SIZE:
        message = (
            f"only {files} more files can be made in {disk.path}: its inodes, or your quota of them, run out"
        )
        yield _finding("disk-inodes", REFUSE if files < estimate.results else WARN, "disk", message, _MOVE)


def place_findings(disk: Disk, setting: str, builds_here: bool) -> Iterator[Finding]:
    """Report a folder that is read-only, is mounted noexec, or would run builds on a network disk.

    `setting` is the variable that moves this folder.
    """
    elsewhere = f"Point {setting} at another folder."
    if not disk.writable:
        yield _finding("store-read-only", REFUSE, "disk", f"you cannot write in {disk.path}", elsewhere)
    if not disk.executable:
        message = f"{disk.mount} is mounted noexec, so no program in {disk.path} can run"
        yield _finding("store-noexec", REFUSE, "disk", message, elsewhere)
    if builds_here and disk.file_system in _NETWORK_FILE_SYSTEMS:
        message = f"builds would run on {disk.file_system} in {disk.path}, where Bazel is slow and can fail"
        fix = "Set `build_dir` (or TFRECIPE_BUILD_DIR) to a local disk. The store can stay."
        yield _finding("build-on-network-disk", WARN, "disk", message, fix)


def memory_findings(memory: int, swap: int, estimate: ResourceEstimate) -> Iterator[Finding]:
    """Report builds for which one job needs more memory than there is.

    The need is an estimate, so a build is refused only if memory and swap give less than half of it.
    """
    for name, wanted in estimate.job_memory.items():
        if memory < wanted:
            message = (
                f"one job of the build of {name} needs about {human_size(wanted)} of memory, "
                f"but there is {human_size(memory)}"
            )
            fix = (
                "Build where there is more, or ask the scheduler for more. If it needs less, "
                "set `job_memory_mb` in its `build`."
            )
            level = REFUSE if memory + swap < wanted // 2 else WARN
            yield Finding(rule="memory", level=level, components=("memory", name), message=message, fix=fix)


def _finding(rule: str, level: str, component: str, message: str, fix: str) -> Finding:
    return Finding(rule=rule, level=level, components=(component,), message=message, fix=fix)
