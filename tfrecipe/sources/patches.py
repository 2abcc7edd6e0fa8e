"""Pin, fetch and apply a component's patches."""

from collections.abc import Sequence
from pathlib import Path

from tfrecipe import limits
from tfrecipe.archive.patch import apply_patch
from tfrecipe.archive.unified_diff import normalized
from tfrecipe.digest import hash_bytes
from tfrecipe.errors import FetchError
from tfrecipe.lockfile.pins import PatchPin, UrlPin
from tfrecipe.recipe.model import Patch
from tfrecipe.sources.base import Context, Fetchable, PinOptions
from tfrecipe.sources.url import UrlSource, earlier, filename_of, with_hash
from tfrecipe.text import display_path, read_bytes


def pin_patch(patch: Patch, previous: Sequence[PatchPin], pinning: PinOptions) -> PatchPin:
    """Pin a local patch by the hash of its normalized text, and a remote patch like any other URL."""
    if patch.path:
        content = read_bytes(patch.path, "bad-recipe", limits.PATCH_BYTES)
        found = hash_bytes(normalized(content))
        if patch.sha256 not in (None, found, hash_bytes(content)):
            message = (
                f"{display_path(patch.path)} is not the pinned one: "
                f"expected sha256 {patch.sha256}, found {found}"
            )
            raise FetchError("hash-mismatch", message, "Restore it, or change `sha256` if you trust it.")
        return PatchPin(
            path=pinning.context.relative(patch.path),
            sha256=found,
            strip=patch.strip,
            fuzz=patch.fuzz,
            external=patch.external,
        )
    old = earlier(_as_file(patch), (_as_file(pin) for pin in previous if pin.urls))
    file = with_hash(_as_file(patch), old, pinning)
    return PatchPin(
        urls=patch.urls,
        sha256=file.sha256,
        pending=file.pending,
        strip=patch.strip,
        fuzz=patch.fuzz,
        external=patch.external,
    )


def _as_file(patch: Patch | PatchPin) -> UrlPin:
    return UrlPin(urls=patch.urls, filename=filename_of(patch.urls[0]), sha256=patch.sha256)


def patch_inputs(patches: Sequence[PatchPin], context: Context) -> list[Fetchable]:
    """List the downloads of the patches that come from URLs."""
    return [file for patch in patches if patch.urls for file in UrlSource().inputs(_as_file(patch), context)]


def apply_patches(patches: Sequence[PatchPin], root: Path, context: Context) -> None:
    """Apply the patches to `root` in order. A local patch that has changed since locking is an error."""
    for patch in patches:
        apply_patch(root, _content(patch, context), patch.name, patch.strip, patch.fuzz)


def _content(patch: PatchPin, context: Context) -> bytes:
    assert patch.sha256
    if not patch.path:
        return read_bytes(context.store.download(patch.sha256), "bad-recipe", limits.PATCH_BYTES)
    path = context.absolute(patch.path)
    content = normalized(read_bytes(path, "bad-recipe", limits.PATCH_BYTES))
    if (found := hash_bytes(content)) != patch.sha256:
        message = f"{display_path(path)} changed after it was locked: expected {patch.sha256}, found {found}"
        raise FetchError("hash-mismatch", message, "Run the command again.")
    return content
