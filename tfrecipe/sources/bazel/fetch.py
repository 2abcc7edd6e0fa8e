"""Fetch one declared file from its own URLs, or else from the mirrors that the catalog lists for its hash."""

from contextlib import suppress
from pathlib import Path

from tfrecipe.catalog.downloads import origins
from tfrecipe.errors import FetchError
from tfrecipe.sources.base import Context
from tfrecipe.sources.bazel.declarations import Declaration
from tfrecipe.sources.download import Download
from tfrecipe.sources.url import filename_of


def label_of(declaration: Declaration) -> str:
    """Return the file's name and its Bazel repository, as messages show them."""
    return f"{declaration.filename or filename_of(declaration.urls[0])} (Bazel's @{declaration.name})"


def urls_of(declaration: Declaration, context: Context) -> list[str]:
    """List the declared URLs, then the catalog's mirrors, then the same file on the PyPI index."""
    urls = list(declaration.urls)
    if origin := origins().get(declaration.sha256):
        urls += origin.mirrors
        # The index is one more mirror, so the declared URLs are still tried when it is down.
        with suppress(FetchError):
            files = context.index.files(origin.pypi) if origin.pypi else []
            urls += [file.url for file in files if file.filename == origin.filename]
    return list(dict.fromkeys(urls))


def download_of(declaration: Declaration, context: Context) -> Download:
    """Describe the download of a declared file, which must have a hash."""
    assert declaration.sha256
    return Download(
        name=label_of(declaration), sha256=declaration.sha256, mirrors=lambda: urls_of(declaration, context)
    )


def fetch_declared(declaration: Declaration, context: Context) -> Path:
    """Fetch a declared file and return its path in the store. A file without a hash is an error."""
    if not declaration.sha256:
        heading = f"cannot fetch {label_of(declaration)}, which has no sha256:"
        raise FetchError("no-hash", "\n  ".join([heading, *declaration.urls]))
    return download_of(declaration, context).fetch(context)
