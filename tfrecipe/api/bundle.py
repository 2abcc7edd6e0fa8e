"""Implement `tfrecipe bundle`, which packs a recipe and all its inputs into one file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import attrs

from tfrecipe.api.cache import signer_for
from tfrecipe.api.fetch import fetch_everything
from tfrecipe.api.session import RecipeLike, load, open_context
from tfrecipe.build.fetch import fetch_all
from tfrecipe.build.isolation import Isolation
from tfrecipe.build.plan import make_plan
from tfrecipe.digest import Sha256
from tfrecipe.errors import InputError
from tfrecipe.files import temporary_name
from tfrecipe.lockfile.pins import EditablePin
from tfrecipe.reporter import Reporter
from tfrecipe.share.bundle import DOWNLOADS, FORMAT, PROJECT, RESULTS, Index, is_bundle, write_bundle
from tfrecipe.share.closure import (
    Artifact,
    RedistributionFilter,
    built_steps,
    input_artifacts,
    restricted_components,
    result_artifacts,
)
from tfrecipe.share.entry_archive import pack_result
from tfrecipe.share.project_files import Content, Project
from tfrecipe.share.signing import Statement
from tfrecipe.sources.folder_selection import record_outputs
from tfrecipe.sources.own_outputs import log_files
from tfrecipe.store.store import Entry
from tfrecipe.text import display_path
from tfrecipe.user_files import copy_permissions


@attrs.frozen(kw_only=True)
class BundleResult:
    """Describes a written bundle. `path` is None if the bundle went to a stream."""

    path: Path | None
    sha256: Sha256
    downloads: int
    outputs: list[str]
    restricted: list[str]
    withheld: list[str]


def bundle(
    recipe: RecipeLike,
    destination: Path | IO[bytes],
    *,
    locked: bool,
    outputs: bool,
    restricted: bool,
    unsandboxed: bool,
    key: Path | None,
    reporter: Reporter,
) -> BundleResult:
    """Fetch a recipe's inputs and write them to a bundle, with the built results too if `outputs` is set."""
    loaded = load(recipe)
    with open_context(loaded.path, reporter, signing_key=key) as context, context.store.scratch() as scratch:
        _refuse_overwriting(destination)
        signer = signer_for(context) if outputs and context.settings.signing_key else None
        lock, _ = fetch_everything(loaded, locked, (), context, every_bazel=True)
        isolation = Isolation(context, may_fetch=False)
        plan = make_plan(lock, isolation, context)
        if any(step.node.build for step in plan.steps.values()):
            # Include bubblewrap even if this machine has its own, because the receiving machine may not.
            fetch_all(isolation.helper_downloads, context)
        restricted_names = restricted_components(loaded, lock)
        redistribution, project = RedistributionFilter(restricted), Project(loaded, lock, context)
        files = project.own_files()
        editable = any(isinstance(node.source, EditablePin) for node in lock.components.values())
        for name, node in lock.components.items():
            if (source := project.source_files(node)) and redistribution.admits(
                f"the source of {name}", name in restricted_names
            ):
                files = source | files
        # An editable project's folder may hold the last bundle.
        output_file = destination.resolve() if isinstance(destination, Path) else None
        members: dict[str, Content] = {
            PROJECT + name: content
            for name, content in files.items()
            if content != output_file or not editable
        }
        inputs = redistribution.filter(input_artifacts(plan, restricted_names, context))
        built = redistribution.filter(
            result_artifacts(built_steps(plan, unsandboxed, reporter) if outputs else (), restricted_names)
        )
        redistribution.warn(reporter)

        def pack_entries(artifacts: list[Artifact]) -> Iterator[Statement]:
            entries = [artifact.place for artifact in artifacts if isinstance(artifact.place, Entry)]
            for entry in sorted(entries, key=lambda entry: entry.key):
                statement = pack_result(entry, archive := scratch / entry.key)
                members[RESULTS + statement.sha256] = archive
                yield statement

        downloads = {artifact.place: artifact.name for artifact in inputs if isinstance(artifact.place, Path)}
        members |= {DOWNLOADS + file.name: file for file in downloads}
        index = Index(
            format=FORMAT,
            recipe=project.recipe_name,
            downloads={Sha256(file.name): name for file, name in downloads.items()},
            trees=tuple(pack_entries(inputs)),
            outputs=tuple(
                signer.sign(statement) if signer else statement for statement in pack_entries(built)
            ),
            restricted=tuple(redistribution.passed),
            withheld=tuple(redistribution.withheld),
        )
        with _open_destination(destination) as output, reporter.task("bundle", loaded.name) as task:
            sha256 = write_bundle(index, members, output, task)
        record_outputs([destination] if isinstance(destination, Path) else log_files(), lock, context)
    return BundleResult(
        path=destination if isinstance(destination, Path) else None,
        sha256=sha256,
        downloads=len(index.downloads),
        outputs=sorted(output.name for output in index.outputs),
        restricted=redistribution.passed,
        withheld=redistribution.withheld,
    )


def _refuse_overwriting(destination: Path | IO[bytes]) -> None:
    """Refuse a destination that is some other file, or whose directory is missing.

    If the user omits an argument, FILE may be the recipe itself.
    """
    if not isinstance(destination, Path):
        return
    if destination.exists() and not (destination.is_file() and is_bundle(destination)):
        hint = "Name a new file, or - for standard output."
        raise InputError("exists", f"{display_path(destination)} exists, and is no bundle", hint)
    if not destination.parent.is_dir():
        raise InputError(
            "no-file", f"there is no folder {display_path(destination.parent)}", "Check the path."
        )


@contextmanager
def _open_destination(destination: Path | IO[bytes]) -> Iterator[IO[bytes]]:
    if not isinstance(destination, Path):
        yield destination
        return
    destination = destination.resolve()
    temporary = temporary_name(destination)
    try:
        with temporary.open("xb") as file:
            copy_permissions(destination, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(destination)
    finally:
        temporary.unlink(missing_ok=True)
