"""The `bundle` operation."""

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
from tfrecipe.reporter import Reporter
from tfrecipe.share.bundle import DOWNLOADS, FORMAT, PROJECT, RESULTS, Index, is_bundle, write_bundle
from tfrecipe.share.closure import (
    Artifact,
    RedistributionFilter,
    built_steps,
    input_pieces,
    restricted_components,
    result_pieces,
)
from tfrecipe.share.entry_archive import pack_result
from tfrecipe.share.project_files import Content, Project
from tfrecipe.share.signing import Statement
from tfrecipe.store.store import Entry
from tfrecipe.text import display_path


@attrs.frozen(kw_only=True)
class BundleResult:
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
    loaded = load(recipe)
    with open_context(loaded.path, reporter, signing_key=key) as context, context.store.scratch() as scratch:
        _refuse_overwriting(destination)
        signer = signer_for(context) if outputs and context.settings.signing_key else None
        lock, _ = fetch_everything(loaded, locked, (), context, every_bazel=True)
        isolation = Isolation(context, may_fetch=False)
        plan = make_plan(lock, isolation, context)
        if any(step.node.build for step in plan.steps.values()):
            # Even where this machine has its own: the other one may not.
            fetch_all(isolation.helper_downloads, context)
        marked = restricted_components(loaded, lock)
        gate, project = RedistributionFilter(restricted), Project(loaded, lock, context)
        files = project.own_files()
        for name, node in lock.components.items():
            if (source := project.source_files(node)) and gate.admits(
                f"the source of {name}", name in marked
            ):
                files = source | files
        members: dict[str, Content] = {PROJECT + name: content for name, content in files.items()}
        inputs = gate.admitted(input_pieces(plan, marked, context))
        built = gate.admitted(
            result_pieces(built_steps(plan, unsandboxed, reporter) if outputs else (), marked)
        )
        gate.warn(reporter)

        def packed(pieces: list[Artifact]) -> Iterator[Statement]:
            entries = [piece.place for piece in pieces if isinstance(piece.place, Entry)]
            for entry in sorted(entries, key=lambda entry: entry.key):
                statement = pack_result(entry, archive := scratch / entry.key)
                members[RESULTS + statement.sha256] = archive
                yield statement

        downloads = {piece.place: piece.name for piece in inputs if isinstance(piece.place, Path)}
        members |= {DOWNLOADS + file.name: file for file in downloads}
        index = Index(
            format=FORMAT,
            recipe=project.recipe_name,
            downloads={Sha256(file.name): name for file, name in downloads.items()},
            trees=tuple(packed(inputs)),
            outputs=tuple(signer.sign(one) if signer else one for one in packed(built)),
            restricted=tuple(gate.passed),
            withheld=tuple(gate.withheld),
        )
        with _writing(destination) as output, reporter.task("bundle", loaded.name) as task:
            sha256 = write_bundle(index, members, output, task)
    return BundleResult(
        path=destination if isinstance(destination, Path) else None,
        sha256=sha256,
        downloads=len(index.downloads),
        outputs=sorted(output.name for output in index.outputs),
        restricted=gate.passed,
        withheld=gate.withheld,
    )


def _refuse_overwriting(destination: Path | IO[bytes]) -> None:
    """With one argument left out, FILE is the recipe."""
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
def _writing(destination: Path | IO[bytes]) -> Iterator[IO[bytes]]:
    if not isinstance(destination, Path):
        yield destination
        return
    temporary = temporary_name(destination)
    try:
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(destination)
    finally:
        temporary.unlink(missing_ok=True)
