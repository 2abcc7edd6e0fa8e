"""Implement `tfrecipe cache keygen` and `tfrecipe cache push`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs

from tfrecipe.api.session import RecipeLike, load, open_context
from tfrecipe.build.isolation import Isolation
from tfrecipe.build.plan import make_plan, missing_inputs
from tfrecipe.errors import InputError, machine_errors, redacted
from tfrecipe.reporter import Reporter
from tfrecipe.resolve.ensure_lock import LockMode, ensure_lock
from tfrecipe.share.cache_push import Pusher
from tfrecipe.share.closure import (
    Artifact,
    RedistributionFilter,
    built_steps,
    input_artifacts,
    restricted_components,
    result_artifacts,
)
from tfrecipe.share.signing import Signer
from tfrecipe.sources.base import Context
from tfrecipe.sources.folder_selection import cache_folders, record_outputs
from tfrecipe.text import pluralize

_PARALLEL_UPLOADS = 4


@attrs.frozen(kw_only=True)
class PushResult:
    """Lists what a push sent, what the cache already had (`present`), and what may not be redistributed."""

    cache: str
    pushed: list[str]
    present: list[str]
    withheld: list[str]


def keygen(file: Path) -> str:
    """Write a new secret key to `file` and its public key to `file.pub`, and return the public key."""
    with machine_errors():
        public = Signer.create(file).public
        Path(f"{file}.pub").write_text(f"{public}\n")
    return public


def push(
    recipe: RecipeLike,
    *,
    to: str | None,
    key: Path | None,
    downloads: bool,
    restricted: bool,
    unsandboxed: bool,
    force: bool,
    reporter: Reporter,
) -> PushResult:
    """Send a recipe's results and downloads from the store to a cache. Nothing is fetched or built."""
    loaded = load(recipe)
    with open_context(loaded.path, reporter, caches=to, signing_key=key) as context:
        if not context.settings.caches:
            raise InputError("usage", "no cache was named", "Give --to FOLDER or --to URL, or set `caches`.")
        place, signer = context.settings.caches[0], signer_for(context)
        lock = ensure_lock(loaded, context, LockMode.PREVIEW)
        plan = make_plan(lock, Isolation(context, may_fetch=False), context)
        restricted_names = restricted_components(loaded, lock)
        artifacts = result_artifacts(built_steps(plan, unsandboxed, reporter), restricted_names)
        if downloads:
            artifacts += input_artifacts(plan, restricted_names, context)
            if absent := list(missing_inputs([step.node for step in plan.steps.values()], context)):
                reporter.note(
                    f"the store lacks {pluralize(len(absent), 'input')}, which `tfrecipe fetch` gets"
                )
        artifacts = (redistribution := RedistributionFilter(restricted)).filter(artifacts)
        redistribution.warn(reporter)
        record_outputs(cache_folders(context.settings), lock, context)
        pusher = Pusher(place, signer, force, context)

        def send(artifact: Artifact) -> bool:
            if isinstance(artifact.place, Path):
                return pusher.push_download(artifact.place, artifact.name)
            return pusher.push_entry(artifact.place, artifact.name)

        with ThreadPoolExecutor(_PARALLEL_UPLOADS) as pool:
            try:
                sent = list(zip(artifacts, pool.map(send, artifacts), strict=True))
            except BaseException:
                context.network.cancelled.set()
                raise
    return PushResult(
        cache=redacted(place),
        pushed=[artifact.name for artifact, is_new in sent if is_new],
        present=[artifact.name for artifact, is_new in sent if not is_new],
        withheld=redistribution.withheld,
    )


def signer_for(context: Context) -> Signer:
    """Read the configured signing key, or raise `InputError` if none is configured."""
    if not context.settings.signing_key:
        hint = "Make one with `tfrecipe cache keygen FILE`, then give --key FILE or set `signing_key`."
        raise InputError("no-key", "results must be signed, and no key was named", hint)
    return Signer.read(context.settings.signing_key)
