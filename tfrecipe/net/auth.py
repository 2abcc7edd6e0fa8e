"""Supply credentials from netrc and from URLs in the settings.

Each step of a redirect gets only its own host's credentials.
"""

import base64
import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from tfrecipe.reporter import Reporter

if TYPE_CHECKING:
    import httpx


class BadAddressError(ValueError):
    """A URL's host or port cannot be parsed."""


class Credentials:
    """Remembers the credentials seen in URLs, and chooses the login for each request."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        # An index links to files by absolute URLs, which lack the credentials of the index's own URL.
        self._by_origin: dict[tuple[str, str, int | None], dict[str, str]] = {}

    def taken_from(self, url: str, headers: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
        """Move a URL's credentials to a header, where they cannot displace a registry's token."""
        origin, parts = _origin(url), urlsplit(url)
        if parts.username is None:
            return url, headers
        login = _basic(unquote(parts.username), unquote(parts.password or ""))
        self._by_origin.setdefault(origin, {})[parts.path] = login
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), {
            "Authorization": login,
            **headers,
        }

    def for_other_client(self, url: str) -> tuple[str, Callable[[str, str], dict[str, str] | None]]:
        """Return the URL without credentials, and a function from a host and a path to their headers."""
        plain, own = self.taken_from(url, {})
        _, host, _ = _origin(plain)
        netrc = {host: {"Authorization": login} for host, login in self._netrc.items()}
        by_host = netrc | ({host: dict(own)} if own else {})
        return plain, lambda host, _: by_host.get(host)

    def authorize(self, request: "httpx.Request") -> None:
        """Add the login for a request's host, unless the request already has an Authorization header."""
        if login := self._login_for(str(request.url)):
            request.headers.setdefault("Authorization", login)

    def for_token_service(self, registry: str, service: str) -> dict[str, str]:
        """Return the headers that log in to the token service that an image registry names.

        The service checks passwords on the registry's behalf, so it gets the registry's login unless it has
        one of its own. A login that travels to the registry encrypted is never sent on in the clear.
        """
        login = self._login_for(registry)
        is_downgrade = _origin(registry)[0] == "https" and _origin(service)[0] != "https"
        if not login or is_downgrade or self._login_for(service) or urlsplit(service).username:
            return {}
        return {"Authorization": login}

    def _login_for(self, url: str) -> str | None:
        origin = _origin(url)
        if not (by_path := self._by_origin.get(origin, {}).copy()):
            return self._netrc.get(origin[1])
        # One host may serve several indexes, each with its own login.
        path = "/" + urlsplit(url).path
        return by_path[max(reversed(by_path), key=lambda seen: len(os.path.commonpath([f"/{seen}", path])))]

    @cached_property
    def _netrc(self) -> dict[str, str]:
        import netrc

        path = os.environ.get("NETRC") or os.path.expanduser("~/.netrc")
        try:
            hosts = netrc.netrc(path).hosts if os.path.isfile(path) else {}
        except (netrc.NetrcParseError, OSError, ValueError):
            # The parser's complaint may quote a password.
            self._reporter.warn(f"{path} cannot be read as a netrc file; going on without it")
            return {}
        return {host.lower(): _basic(login, password or "") for host, (login, _, password) in hosts.items()}


def without_login(url: str) -> str:
    """Remove the user name and password from a URL, before it is written where others will read it."""
    return re.sub(r"^(\w+://)[^/]*@", r"\1", url)


def _origin(url: str) -> tuple[str, str, int | None]:
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        # Do not quote the error: what was parsed as the port may be the start of a password.
        raise BadAddressError("its host or port is malformed; in a password, write / as %2F") from None
    return parts.scheme, parts.hostname or "", port


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
