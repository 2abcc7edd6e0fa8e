"""Install verified conda packages with py-rattler."""

from collections.abc import Sequence
from pathlib import Path

from tfrecipe.errors import FetchError, MachineError, tells_of_full_disk
from tfrecipe.files import remove_tree
from tfrecipe.lockfile.pins import CondaFile
from tfrecipe.prefix.shipped_bytecode import match_times_to_bytecode
from tfrecipe.store.store import Store

_DISK_HINT = "Check the store's disk and permissions. It must have `flock`, or else TMPDIR must."


def install_conda(files: Sequence[CondaFile], destination: Path, seen_at: str, store: Store) -> None:
    """Install into `destination` for use at `seen_at`. Packages' own install scripts are never run."""
    import asyncio

    import rattler
    from rattler.exceptions import InstallerError

    from tfrecipe.prefix.conda_paths import check_paths

    check_paths({file: store.download(file.sha256) for file in files})
    with store.scratch() as channel, store.cache_with_flock("conda-packages") as cache:
        records = []
        for file in files:
            # rattler tells the format by the file's name.
            (link := channel / file.filename).symlink_to(store.download(file.sha256))
            name, version, build = file.parts
            package = rattler.PackageRecord(
                name, version, rattler.BuildString(build), 0, file.subdir, sha256=bytes.fromhex(file.sha256)
            )
            records.append(rattler.RepoDataRecord(package, file.filename, link.as_uri(), channel.as_uri()))
        installing = rattler.install(
            records,
            destination,
            cache_dir=cache,
            platform=rattler.Subdir("linux-64"),
            alternative_target_prefix=seen_at,
            execute_link_scripts=False,
            show_progress=False,
        )
        try:
            asyncio.run(installing)
        except InstallerError as error:
            message = f"cannot install conda packages: {error}"
            # `machine_errors` has the advice for a full disk.
            if "os error" in message and not tells_of_full_disk(message):
                raise MachineError("system", message, _DISK_HINT) from error
            raise FetchError("bad-archive", message, "Choose another version of the package.") from error
    # conda-meta records this store's paths, and would invite `conda install` to change a sealed prefix.
    remove_tree(destination / "conda-meta")
    match_times_to_bytecode(destination)
