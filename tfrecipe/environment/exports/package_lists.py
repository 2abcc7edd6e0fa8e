"""Export lists of packages for pip and conda, with their hashes."""

import shlex
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import attrs
from packaging.utils import parse_wheel_filename

from tfrecipe.environment.exports.base import ExportContext
from tfrecipe.errors import FetchError, InputError
from tfrecipe.lockfile.model import MAIN_GROUP
from tfrecipe.lockfile.pins import CondaPin, PypiFile, PypiPin
from tfrecipe.net.auth import without_login
from tfrecipe.net.http import HttpClient
from tfrecipe.sources.base import Context
from tfrecipe.sources.conda import channel_url
from tfrecipe.sources.pypi_indexes import locked_index
from tfrecipe.text import format_list, suggestion


@attrs.frozen
class _OwnWheel:
    """This is a wheel that the recipe built or supplied, and that only the store has."""

    name: str
    version: str
    path: Path
    sha256: str


def requirements(export: ExportContext) -> str:
    """Return a requirements.txt that pins each Python package by hash."""
    files, own = _python_packages(export)
    lines = [*_index_options(files, export.context)]
    lines += [f"{file.project}=={file.version} --hash=sha256:{file.sha256}" for file in files]
    lines += [f"{wheel.name} @ {wheel.path.as_uri()} --hash=sha256:{wheel.sha256}" for wheel in own]
    for name, folder in export.projects.items():
        command = f"pip install --no-deps -e {shlex.quote(str(folder))}"
        reason = f"{name} is editable, and pip takes no such line beside hashes. Afterwards, run: {command}"
        export.context.reporter.warn(reason)
        lines.append(f"# {' '.join(reason.splitlines())}")
    return "\n".join([f"# {export.heading}", f"# {_python_remark(export)}", *lines]) + "\n"


def pylock(export: ExportContext) -> str:
    """Return a pylock.toml with each Python package's location and hash."""
    import tomlkit

    files, own = _python_packages(export)
    packages: list[dict[str, object]] = []
    for file, url in zip(files, _urls(files, export), strict=True):
        size = {"size": file.size} if file.size else {}
        found = {"name": file.filename, "url": url, **size, "hashes": {"sha256": file.sha256}}
        where = {"wheels": [found]} if file.is_wheel else {"sdist": found}
        packages.append({"name": file.project, "version": file.version, **where})
    for wheel in own:
        found = {"name": wheel.path.name, "path": str(wheel.path), "hashes": {"sha256": wheel.sha256}}
        packages.append({"name": wheel.name, "version": wheel.version, "wheels": [found]})
    for name, folder in export.projects.items():
        project = parse_wheel_filename(export.entries[name].editable_wheels[0].name)[0]
        packages.append({"name": project, "directory": {"path": str(folder), "editable": True}})
    assert export.lock.python
    document = {
        "lock-version": "1.0",
        "created-by": "tfrecipe",
        "requires-python": f"=={export.lock.python.minor}.*",
        "environments": ["platform_system == 'Linux' and platform_machine == 'x86_64'"],
        "packages": sorted(packages, key=lambda package: str(package["name"])),
    }
    return f"# {export.heading}\n# {_python_remark(export)}\n{tomlkit.dumps(document)}"


def conda(export: ExportContext) -> str:
    """Return an explicit conda package list for one group, by default the main group."""
    group = export.options.group or MAIN_GROUP
    pins = [(node.group, node.source) for node in export.nodes.values() if isinstance(node.source, CondaPin)]
    groups = {name for name, _ in pins}
    if group not in groups:
        message = f"{export.name} has no conda packages in the group '{group}'{suggestion(group, groups)}"
        raise InputError("cannot-export", message)
    if not export.options.group and (others := sorted(groups - {MAIN_GROUP})):
        export.context.reporter.warn(
            f"this list lacks the groups {format_list(others)}; --group lists one of them"
        )
    files = {file for name, pin in pins if name == group for file in pin.files}
    # Packages for any Python come last, since they are installed for the Python that is there by then.
    ordered = sorted(files, key=lambda file: (file.subdir == "noarch", file.filename))
    # A `rewrite` rule may add a token to a private channel's URL, so that URL is given as the lock has it.
    public = without_login(channel_url(export.context.settings))
    lines = [f"{file.channel or public}{file.subdir}/{file.filename}#{file.sha256}" for file in ordered]
    return "\n".join([f"# {export.heading}", "# platform: linux-64", "@EXPLICIT", *lines]) + "\n"


def _index_options(files: list[PypiFile], context: Context) -> Iterator[str]:
    """Yield pip's options for the indexes that files came from. The hashes keep other files out."""
    for pin in dict.fromkeys(file.index for file in files if file.index):
        url = pin.location if "://" in pin.location else context.absolute(pin.location).as_uri()
        yield f"{'--find-links' if pin.flat else '--extra-index-url'} {url}"


def _python_packages(export: ExportContext) -> tuple[list[PypiFile], list[_OwnWheel]]:
    if not export.lock.python:
        raise InputError("no-python", f"{export.name} has no Python, and so no Python packages")
    own = {wheel.name: wheel for wheel in _own_wheels(export)}
    if own:
        export.mark(export.folder)
    pins = [node.source for node in export.nodes.values() if isinstance(node.source, PypiPin)]
    files = {file.project: file for pin in pins for file in pin.files if file.project not in own}
    return [files[name] for name in sorted(files)], [own[name] for name in sorted(own)]


def _own_wheels(export: ExportContext) -> Iterator[_OwnWheel]:
    for entry in export.entries.values():
        for wheel in entry.wheels:
            name, version, _, _ = parse_wheel_filename(wheel.name)
            yield _OwnWheel(
                name, str(version), wheel, entry.manifest[str(wheel.relative_to(entry.path))].content
            )


def _python_remark(export: ExportContext) -> str:
    assert export.lock.python
    pins = [node.source for node in export.nodes.values() if isinstance(node.source, CondaPin)]
    theirs = sorted({file.name for pin in pins for file in pin.files if file.python})
    rest = f" These come from conda, and are not listed: {', '.join(theirs)}." if theirs else ""
    if any(isinstance(node.source, PypiPin) and node.source.overrides for node in export.nodes.values()):
        rest += " The recipe overrides or excludes requirements, so install with --no-deps."
    return f"For Python {export.lock.python.minor} on Linux x86-64.{rest}"


def _urls(files: list[PypiFile], export: ExportContext) -> Iterator[str]:
    """Yield each file's URL, which only the index knows.

    Pages cached when the files were fetched are tried first.
    """
    context = export.context
    with closing(HttpClient(attrs.evolve(context.settings, offline=True), context.reporter)) as offline:
        kept = attrs.evolve(context, index=context.index.through(offline))
        for file in files:
            url = None
            with suppress(FetchError):
                url = _url_in(kept, file)
            if not (url := url or _url_in(context, file)):
                message = f"the index does not list {file.filename}, so its URL is not known"
                raise FetchError("fetch-failed", message, "Use another `pypi_url`, or export requirements.")
            yield without_login(url)


def _url_in(context: Context, file: PypiFile) -> str | None:
    index = locked_index(file.index, context)
    return next((found.url for found in index.files(file.project) if found.filename == file.filename), None)
