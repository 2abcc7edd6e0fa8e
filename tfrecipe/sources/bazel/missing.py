"""Report in one error all of Bazel's downloads that cannot be fetched, each with its fix."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from tfrecipe.catalog.downloads import known_downloads, known_source, origins
from tfrecipe.errors import FetchError, redacted
from tfrecipe.lockfile.model import Node
from tfrecipe.sources.base import Context, without_retries
from tfrecipe.sources.bazel.declarations import Declaration
from tfrecipe.sources.bazel.entries import files_to_download
from tfrecipe.sources.bazel.fetch import fetch_declared, label_of, urls_of

# The key in an error's details that names the repositories which Bazel asked for in vain.
NEEDED = "missing_externals"
HINT = (
    "Each `externals` line goes in the component's table. Files that you get elsewhere go in with "
    "`tfrecipe import FOLDER`.\n"
    'Other bytes are taken only from an entry: externals.NAME = { urls = ["..."], sha256 = "..." }, '
    '{ git = "...", rev = "..." } or { path = "..." }.'
)


def missing_error(
    needed: Sequence[Declaration],
    errors: Mapping[str, FetchError],
    node: Node,
    declared: Sequence[Declaration],
    context: Context,
) -> FetchError:
    """Describe the files that Bazel asked for in vain, then those that it would fail on afterwards."""
    files = files_to_download(node, declared)
    asked = _by_content([*needed, *(f for f in files if any(f.content == d.content for d in needed))])
    paragraphs = [_with_fix(errors[content].message, names) for content, names in asked.items()]
    others = [file for file in files if file.content not in asked]
    with without_retries(context) as no_retries:
        later = unreachable_downloads(others, node, no_retries, verify=True)
    names = sorted({declaration.name for group in asked.values() for declaration in group})
    if later:
        paragraphs += ["Bazel has not asked for these so far, and they cannot be had either:", *later]
        # Dozens of those can push the ones that stopped the build off the screen.
        paragraphs.append(f"So far the build needs only {' '.join(f'@{name}' for name in names)}.")
    first = errors[needed[0].content]
    hint = f"{first.hint}\n{HINT}" if first.code == "offline" else HINT
    return FetchError(first.code, "\n".join(paragraphs), hint, **{NEEDED: names})


def unreachable_downloads(
    files: Iterable[Declaration], node: Node, context: Context, verify: bool = False
) -> list[str]:
    """Return a paragraph for each missing file whose every URL fails one quick look.

    A look cannot tell that a URL serves other bytes. With `verify`, files known for that are downloaded.
    """
    source = known_source(node.source)
    unneeded = {row.sha256 for row in (known_downloads(source) if source else ()) if row.needed is False}

    def problem(group: list[Declaration]) -> str | None:
        file = group[0]
        if file.sha256 and context.store.download(file.sha256).is_file():
            return None
        if found := _obstacles(file, context):
            return found
        origin = origins().get(file.sha256)
        if verify and origin and origin.trouble and file.sha256 not in unneeded:
            try:
                fetch_declared(file, context)
            except FetchError as error:
                return error.message
        return None

    groups = list(_by_content(files).values())
    with ThreadPoolExecutor(16) as pool:
        failed = [
            (group, text) for group, text in zip(groups, pool.map(problem, groups), strict=True) if text
        ]
    paragraphs = [_with_fix(text, group) for group, text in failed if group[0].sha256 not in unneeded]
    if spare := [f"@{file.name}" for group, _ in failed for file in group if file.sha256 in unneeded]:
        assert source
        paragraphs.append(
            f"cannot fetch these, which {source.observed_build} did not need: {' '.join(spare)}"
        )
    return paragraphs


def _by_content(files: Iterable[Declaration]) -> dict[str, list[Declaration]]:
    groups: dict[str, dict[str, Declaration]] = {}
    for file in files:
        groups.setdefault(file.content, {}).setdefault(file.name, file)
    return {content: list(by_name.values()) for content, by_name in groups.items()}


def _obstacles(file: Declaration, context: Context) -> str | None:
    if file.sha256 and any(context.mirrors.holding(file.sha256)):
        return None
    reasons = []
    for url in map(context.settings.rewritten, urls_of(file, context)):
        if (reason := context.network.probe_failure(url)) is None:
            return None
        reasons.append(f"{redacted(url)}: {reason}")
    pinned = f" (sha256 {file.sha256})" if file.sha256 else ", which has no sha256"
    no_url = "its own URLs are known only once the source is there"
    return "\n  ".join([f"cannot fetch {label_of(file)}{pinned}:", *(reasons or [no_url])])


def _with_fix(problem: str, group: Sequence[Declaration]) -> str:
    return "\n  ".join([problem, *_advice(group)])


def _advice(group: Sequence[Declaration]) -> Iterator[str]:
    file, *twins = group
    entry = f"externals.{file.name if re.fullmatch(r'[A-Za-z0-9_-]+', file.name) else json.dumps(file.name)}"
    mirror = f'{entry}.urls = ["https://..."]'
    if twins:
        yield f"also declared as {', '.join(f'@{twin.name}' for twin in twins)}; one entry serves all"
    origin = origins().get(file.sha256)
    if origin and origin.trouble:
        yield f"known: {origin.trouble}"
    if origin and origin.pypi:
        yield f"fix: make `pypi_url` an index that has the project {origin.pypi}, or import the file"
    elif file.sha256:
        yield f"fix: import the file, or add a mirror: {mirror}"
    else:
        yield f"fix: run `tfrecipe lock --upgrade COMPONENT` online, or add a mirror: {mirror}"
    if origin and origin.replacement:
        keys = ", ".join(f"{key} = {json.dumps(value)}" for key, value in origin.replacement.items())
        yield f"or accept other bytes: {entry} = {{ {keys} }}"
        yield f"evidence: {origin.evidence}"
