"""Read the index URL from pip's configuration."""

import configparser
import os
import sys
from collections.abc import Iterator
from contextlib import suppress


def pip_index() -> str | None:
    """Return the index URL that pip would use, or None if pip is not configured with a usable one."""
    found = None
    for section in ("global", "install"):
        for file in _files():
            parser = configparser.RawConfigParser(strict=False)
            # A file that pip itself would refuse is for pip to complain about.
            with suppress(configparser.Error, UnicodeError):
                parser.read(file, encoding="utf-8-sig")
                for spelling in ("index-url", "index_url"):
                    found = parser.get(section, spelling, fallback=None) or found
    url = (os.environ.get("PIP_INDEX_URL") or found or "").strip()
    if os.path.isabs(url):
        url = f"file://{url}"
    return url.rstrip("/") + "/" if url.startswith(("http://", "https://", "file://")) else None


def _files() -> Iterator[str]:
    """Yield pip's configuration files, from the lowest priority to the highest."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return
    for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep):
        yield f"{folder}/pip/pip.conf"
    yield "/etc/pip.conf"
    if not os.path.exists(chosen):
        yield os.path.expanduser("~/.pip/pip.conf")
        yield f"{os.environ.get('XDG_CONFIG_HOME') or os.path.expanduser('~/.config')}/pip/pip.conf"
    yield f"{sys.prefix}/pip.conf"
    yield chosen
