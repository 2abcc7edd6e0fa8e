"""Set up TLS: which authorities are trusted, and how a connection is read."""

import os
import ssl
from contextlib import suppress

_SYSTEM_BUNDLES = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
]
# The most that one TLS record holds.
_RECORD_BYTES = 1 << 14


def client_context() -> ssl.SSLContext:
    """Return a context that trusts the system's CA bundles as well as Python's.

    A Python from conda has its own bundle, which lacks the CA of the site's proxy.
    """
    context = ssl.create_default_context()
    context.sslsocket_class = _GatheringSocket
    loaded = os.path.realpath(ssl.get_default_verify_paths().cafile or "")
    for bundle in () if "SSL_CERT_FILE" in os.environ else _SYSTEM_BUNDLES:
        if os.path.realpath(bundle) != loaded:
            with suppress(OSError):
                context.load_verify_locations(bundle)
    return context


class _GatheringSocket(ssl.SSLSocket):
    """Reads all the records that have arrived and fit, where `ssl` reads one.

    httpx spends longer on each read than OpenSSL does on decrypting a record.
    """

    _error_ahead: OSError | None = None

    def recv(self, buflen: int = 1024, flags: int = 0) -> bytes:
        if self._error_ahead:
            raise self._error_ahead
        data = super().recv(buflen, flags)
        if len(data) < _RECORD_BYTES:
            return data
        timeout = self.gettimeout()
        self.settimeout(0)
        try:
            while len(data) < buflen and (more := super().recv(buflen - len(data), flags)):
                data += more
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except OSError as error:
            # The response may be complete already, as from a server that ends with a reset.
            self._error_ahead = error
        finally:
            self.settimeout(timeout)
        return data
