"""Connect a build to Bazel's remote cache, which is the only opening that its sandbox can have."""

import json
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import attrs

from tfrecipe.build.shell import Shell
from tfrecipe.build.workspace import Workspace
from tfrecipe.catalog import read_data
from tfrecipe.lockfile.keys import remote_cache_key
from tfrecipe.net.http import HttpClient
from tfrecipe.sandbox.command import NONE
from tfrecipe.schema.converter import converter
from tfrecipe.text import pluralize
from tfrecipe.versions import numbers

_SOCKET, _PORT = "remote-cache.socket", 8780
# This file lives in Bazel's state, because the state keeps whatever Bazel once took from a cache.
_OPENINGS = "openings.json"
# The proxy answers only once it has a whole file, and it has time limits of its own.
_LONG_TIMEOUT = "--remote_timeout=3600"
_NO_UPLOAD = "--noremote_upload_local_results"
_PYTHON = "command -v python || command -v python3"

# This script, for Python 2.7 and 3, forks a child that forwards a port to the socket, and then execs Bazel.
_BRIDGE = """\
import os, signal, socket, sys, threading

def copy_stream(source, sink):
    try:
        for data in iter(lambda: source.recv(1 << 16), b""):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except socket.error:
        pass

listener = socket.socket()
listener.bind(("127.0.0.1", int(sys.argv[1])))
listener.listen(128)
if os.fork():
    listener.close()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(sys.argv[3], sys.argv[3:])
while True:
    ends = listener.accept()[0], socket.socket(socket.AF_UNIX)
    ends[1].connect(sys.argv[2])
    for pair in (ends, ends[::-1]):
        threading.Thread(target=copy_stream, args=pair).start()
"""


@attrs.frozen(kw_only=True)
class Spelling:
    """Holds the flags that name a remote cache, for Bazel releases from `since` on."""

    since: str
    flags: tuple[str, ...]
    startup: tuple[str, ...] = ()

    @property
    def needs_port(self) -> bool:
        """Tell whether this Bazel needs a TCP port, because it cannot use a Unix socket."""
        return not any("{socket}" in flag for flag in self.flags)


@attrs.frozen(kw_only=True)
class Access:
    """Holds what a Bazel command line needs to reach the cache. `before` is shell text to put in front."""

    before: str = ""
    startup: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()


def spelling_for(version: tuple[int, ...]) -> Spelling | None:
    """Return the remote cache flags for a Bazel version, or None if it is too old for a cache."""
    rows = converter.structure(read_data("bazel-remote")["spelling"], list[Spelling])
    return next((row for row in rows if version >= numbers(row.since)), None)


@contextmanager
def remote_cache(shell: Shell, version: tuple[int, ...]) -> Iterator[Access]:
    """Open the configured cache to the build, if there is one and the build can use it."""
    workspace, context = shell.workspace, shell.workspace.context
    settings, name, url = context.settings, workspace.step.name, context.settings.bazel_remote_cache
    workspace.openings = _earlier_openings(workspace)
    if not url or not workspace.may_open or (settings.offline and not context.only_inputs_offline):
        yield Access()
        return
    from tfrecipe.build.kinds.cache_proxy import CacheProxy

    spelling, space = spelling_for(version), remote_cache_key(workspace.step.inputs)
    network = HttpClient(attrs.evolve(settings, offline=False), context.reporter)
    proxy = CacheProxy(url, space, settings.bazel_remote_upload, network)
    with ExitStack() as stack:
        stack.callback(network.close)
        if not (obstacle := _obstacle(spelling, shell)):
            try:
                socket = stack.enter_context(
                    proxy.listening(workspace.tools.path / _SOCKET, workspace.folder)
                )
            except OSError as error:
                obstacle = f"no socket can be made in its folder ({error.strerror}); set `build_dir`"
        if obstacle or not spelling:
            context.reporter.warn(f"{name} is built without Bazel's remote cache: {obstacle}")
            yield Access()
            return
        public = urlsplit(url)._replace(netloc=urlsplit(url).netloc.rpartition("@")[2]).geturl()
        _note_opening(workspace, public, space, settings.bazel_remote_upload)
        use = "read and write" if settings.bazel_remote_upload else "read"
        context.reporter.note(f"{name}: the build can {use} Bazel's remote cache, {public}{space}/")
        yield _access(spelling, socket, workspace)
        if proxy.hits or proxy.uploads:
            sums = f"gave {pluralize(proxy.hits, 'result')} and took {proxy.uploads}"
            context.reporter.note(f"{name}: Bazel's remote cache {sums}")


def _obstacle(spelling: Spelling | None, shell: Shell) -> str | None:
    if not spelling:
        return "its Bazel is too old for one"
    if spelling.needs_port and shell.workspace.step.isolation == NONE:
        return "its Bazel needs a port for it, which without a sandbox would be open to every user"
    if spelling.needs_port and not shell.succeeds(f"{{ {_PYTHON}; }} > /dev/null"):
        return "its Bazel reaches one only with the help of a Python; add `python` to its `needs`"
    return None


def _access(spelling: Spelling, outer_socket: str, workspace: Workspace) -> Access:
    isolated = workspace.step.isolation != NONE
    socket = f"{workspace.tools.seen_at}/{_SOCKET}" if isolated else outer_socket
    flags = [flag.format(url=f"http://127.0.0.1:{_PORT}", socket=socket) for flag in spelling.flags]
    flags += [_LONG_TIMEOUT, *([] if workspace.context.settings.bazel_remote_upload else [_NO_UPLOAD])]
    before = ""
    if spelling.needs_port:
        bridge = [workspace.write_tool("bridge.py", _BRIDGE), str(_PORT), socket]
        before = f'"$({_PYTHON})" -E -S {shlex.join(bridge)} '
    return Access(before=before, startup=spelling.startup, flags=tuple(flags))


def _earlier_openings(workspace: Workspace) -> list[dict[str, object]]:
    with suppress(OSError, ValueError, TypeError):
        return list(map(dict, json.loads((workspace.state.path / _OPENINGS).read_bytes())))
    return []


def _note_opening(workspace: Workspace, url: str, space: str, upload: bool) -> None:
    opening = {"kind": "bazel-remote-cache", "url": url, "space": space, "upload": upload}
    if opening not in workspace.openings:
        workspace.openings.append(opening)
        (workspace.state.path / _OPENINGS).write_text(json.dumps(workspace.openings))
