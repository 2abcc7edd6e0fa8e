"""The `cache` operations."""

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
    input_pieces,
    restricted_components,
    result_pieces,
)
from tfrecipe.share.signing import Signer
from tfrecipe.sources.base import Context
from tfrecipe.text import pluralize

_AT_ONCE = 4


@attrs.frozen(kw_only=True)
class PushResult:
    """`present` is what the cache had already."""

    cache: str
    pushed: list[str]
    present: list[str]
    withheld: list[str]


def keygen(file: Path) -> str:
    """Returns the public key."""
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
    """Send what the store has of a recipe. Nothing is fetched or built."""
    loaded = load(recipe)
    with open_context(loaded.path, reporter, caches=to, signing_key=key) as context:
        if not context.settings.caches:
            raise InputError("usage", "no cache was named", "Give --to FOLDER or --to URL, or set `caches`.")
        place, signer = context.settings.caches[0], signer_for(context)
        lock = ensure_lock(loaded, context, LockMode.PREVIEW)
        plan = make_plan(lock, Isolation(context, may_fetch=False), context)
        marked = restricted_components(loaded, lock)
        pieces = result_pieces(built_steps(plan, unsandboxed, reporter), marked)
        if downloads:
            pieces += input_pieces(plan, marked, context)
            if absent := list(missing_inputs([step.node for step in plan.steps.values()], context)):
                reporter.note(
                    f"the store lacks {pluralize(len(absent), 'input')}, which `tfrecipe fetch` gets"
                )
        pieces = (gate := RedistributionFilter(restricted)).admitted(pieces)
        gate.warn(reporter)
        pusher = Pusher(place, signer, force, context)

        def send(piece: Artifact) -> bool:
            if isinstance(piece.place, Path):
                return pusher.push_download(piece.place, piece.name)
            return pusher.push_entry(piece.place, piece.name)

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            try:
                sent = list(zip(pieces, pool.map(send, pieces), strict=True))
            except BaseException:
                context.network.cancelled.set()
                raise
    return PushResult(
        cache=redacted(place),
        pushed=[piece.name for piece, is_new in sent if is_new],
        present=[piece.name for piece, is_new in sent if not is_new],
        withheld=gate.withheld,
    )


def signer_for(context: Context) -> Signer:
    if not context.settings.signing_key:
        hint = "Make one with `tfrecipe cache keygen FILE`, then give --key FILE or set `signing_key`."
        raise InputError("no-key", "results must be signed, and no key was named", hint)
    return Signer.read(context.settings.signing_key)
