"""Read a PyPI-style index through its simple API."""

import json
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from functools import cached_property
from pathlib import Path
from urllib.parse import urljoin

import attrs

from tfrecipe.digest import Sha256, hash_bytes
from tfrecipe.errors import FetchError, redacted
from tfrecipe.files import write_atomically
from tfrecipe.net.auth import without_login
from tfrecipe.net.http import HttpClient, TransferError, local_path
from tfrecipe.net.pip_config import pip_index
from tfrecipe.schema.types import PARSERS
from tfrecipe.store.store import Store

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"


def _validate_sha256(sha256: str | None) -> str | None:
    """Validate a hash from the index, because it will become a file name in the store."""
    return sha256 and PARSERS[Sha256](sha256)


@attrs.frozen(kw_only=True)
class IndexFile:
    """Describes one wheel or sdist that a project's index page lists."""

    filename: str
    page: str
    href: str
    sha256: str | None = attrs.field(converter=_validate_sha256)
    size: int | None
    requires_python: str | None
    yanked: bool
    uploaded: date | None
    has_metadata: bool

    @property
    def url(self) -> str:
        """Return the file's absolute URL, without the fragment."""
        return urljoin(self.page, self.href).partition("#")[0]


class Index:
    """Lists projects' files, reading each project's page once per run."""

    def __init__(self, network: HttpClient, store: Store) -> None:
        self.network = network
        self.store = store
        self._files: dict[str, list[IndexFile]] = {}
        self._project_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    @cached_property
    def url(self) -> str:
        """Return the index's URL: the `pypi_url` setting, or else pip's, or else the default."""
        from unearth import PackageFinder

        settings = self.network.settings
        return settings.rewritten(settings.pypi_url or pip_index() or PackageFinder().sources[0]["url"])

    def files(self, project: str) -> list[IndexFile]:
        """List a project's files. The list is empty for a project that the index does not have."""
        with self._project_locks[project]:
            if project not in self._files:
                url = urljoin(self.url, f"{project}/")
                try:
                    self._files[project] = _parse(*self._page(url))
                except (
                    TransferError,
                    ValueError,
                    KeyError,
                    TypeError,
                    AttributeError,
                    RecursionError,
                ) as error:
                    offline = self.network.settings.offline
                    hint = (
                        "Run this where there is a network."
                        if offline
                        else "Check the network and `pypi_url`."
                    )
                    message = f"cannot read the index page {redacted(url)}: {error}"
                    raise FetchError("offline" if offline else "fetch-failed", message, hint) from error
            return self._files[project]

    def _page(self, url: str) -> tuple[str, bytes]:
        """Return the base URL of a page's links, and the page. Offline, the last cached copy is used."""
        if path := local_path(url):
            file = Path(path, "index.html")
            return url, file.read_bytes() if file.is_file() else b""
        kept = self.store.folder("cache", "pypi-pages") / hash_bytes(url.encode())
        redirect = kept.with_suffix(".url")
        if self.network.settings.offline and kept.is_file():
            return redirect.read_text("utf-8") if redirect.is_file() else url, kept.read_bytes()
        try:
            page = self.network.get(url, {"Accept": _ACCEPT})
        except TransferError as error:
            if error.status != 404:
                raise
            return url, b""
        # Drop the query, which may hold a token and is no part of any link.
        if (reached := without_login(page.url).partition("?")[0]) != without_login(url):
            write_atomically(redirect, reached.encode())
        else:
            redirect.unlink(missing_ok=True)
        write_atomically(kept, page.content)
        return page


def _parse(url: str, page: bytes) -> list[IndexFile]:
    files = _json_files(url, page) if page.lstrip().startswith(b"{") else _html_files(url, page)
    # Drop `file:` links from a remote page, which must not name local files.
    return [
        file for file in files if local_path(url) or not re.match(r"(?i)[\0- ]*f\s*i\s*l\s*e\s*:", file.href)
    ]


def _json_files(url: str, page: bytes) -> Iterator[IndexFile]:
    # Not through unearth, which drops the sizes and takes seconds over a project with 10,000 files.
    for row in json.loads(page)["files"]:
        yield IndexFile(
            filename=row["filename"],
            page=url,
            href=row["url"].strip(),
            sha256=row["hashes"].get("sha256"),
            size=row.get("size"),
            requires_python=row.get("requires-python"),
            yanked=bool(row.get("yanked")),
            uploaded=date.fromisoformat(time[:10]) if (time := row.get("upload-time")) else None,
            has_metadata=bool(row.get("core-metadata")),
        )


def _html_files(url: str, page: bytes) -> Iterator[IndexFile]:
    from unearth import Link
    from unearth.collector import IndexPage, parse_html_page

    for link in parse_html_page(IndexPage(Link(url), page, "utf-8", "text/html")):
        yield IndexFile(
            filename=link.filename,
            page=url,
            href=link.url,
            sha256=link.hash if link.hash_name == "sha256" else None,
            size=None,
            requires_python=link.requires_python,
            yanked=link.is_yanked,
            uploaded=None,
            has_metadata=bool(link.dist_info_metadata),
        )
