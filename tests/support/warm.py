"""Start tfrecipe by forking an interpreter that has imported it, which saves most of a short run's time.

Each run is still a process of its own, with its own descriptors, and ends as Python does: with a last flush
of its streams. Only a fault in the imports, or before them, needs a real start to show.
"""

import gc
import json
import os
import pkgutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from importlib import import_module

_REPOSITORY = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_STREAMS = ("stdin", "stdout", "stderr")


@contextmanager
def warm_interpreter():
    """Yield a function that starts tfrecipe in this process's folder and with its variables.

    It takes the words, and a descriptor or None (closed) for each of the three streams. It returns a function
    that waits for the exit status.
    """
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with subprocess.Popen([sys.executable, "-m", __name__], stdin=theirs, cwd=_REPOSITORY), ours:
        theirs.close()
        yield partial(_start, ours)


def _start(channel, words, descriptors):
    given = {number: descriptor for number, descriptor in enumerate(descriptors) if descriptor is not None}
    order = [words, os.getcwd(), dict(os.environ), list(given)]
    socket.send_fds(channel, [json.dumps(order).encode()], list(given.values()))
    return lambda: int(channel.recv(16))


def _fork_for_each_order():
    """Return in each child with its order, and exit in the parent once no more can come."""
    with socket.socket(fileno=os.dup(0)) as channel:
        while True:
            order, descriptors, _, _ = socket.recv_fds(channel, 1 << 20, len(_STREAMS))
            if not order:
                sys.exit()
            if not (child := os.fork()):
                return *json.loads(order), descriptors
            for descriptor in descriptors:
                os.close(descriptor)
            channel.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _become(words, folder, variables, numbers, descriptors):
    """Give this process the state that Python would have started with."""
    sys.argv = ["tfrecipe", *words]
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    for number, descriptor in zip(numbers, descriptors, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    for number, name in enumerate(_STREAMS):
        stream = None
        if number in numbers:
            mode, buffering = "w" if number else "r", 1 if name == "stderr" else -1
            stream = open(number, mode, buffering, closefd=False)  # noqa: SIM115
        else:
            os.close(number)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


if __name__ == "__main__":
    import tfrecipe.cli

    for module in pkgutil.walk_packages(tfrecipe.__path__, "tfrecipe."):
        if module.name != "tfrecipe.__main__":
            import_module(module.name)
    # A collection in a child would touch, and so copy, every page.
    gc.freeze()
    _become(*_fork_for_each_order())
    sys.exit(tfrecipe.cli.main())
