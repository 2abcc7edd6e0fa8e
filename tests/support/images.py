"""A tiny image made of the host's own programs, and a registry on loopback that asks for a token."""

import json
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from tests.support.archives import Binary, Link, sha256, tar
from tests.support.server import status


@cache
def base_layer():
    programs = [
        shutil.which(name, path="/usr/bin:/bin")
        for name in ["bash", "cat", "chmod", "cp", "env", "find", "head", "ln", "ls", "mkdir", "rm"]
    ]
    listing = subprocess.check_output(["ldd", *programs], text=True)
    libraries = {Path(name) for name in re.findall(r"(/\S+) \(0x", listing)}
    # What conda-forge's Python needs of glibc besides.
    libc = next(path for path in libraries if path.name == "libc.so.6")
    libraries |= {
        path
        for name in ["m", "dl", "pthread", "rt", "util"]
        for path in libc.parent.glob(f"lib{name}.so.[0-9]")
    }
    members = {"bin": Link("usr/bin"), "usr/bin/sh": Link("/usr/bin/bash")}
    members |= {f"usr/bin/{Path(path).name}": Binary(Path(path).read_bytes()) for path in programs}
    members |= {str(path)[1:]: Binary(path.read_bytes()) for path in libraries}
    return tar(members, "")


def publish(server, layers, variables=("PATH=/usr/bin",), repository="lab/base", token_server=None):
    """Returns the image's name and the digest of its index, in which another platform comes first."""
    token_server = token_server or server

    def guarded(data, needs_accept=False):
        def answer(request):
            if request.headers["Authorization"] != "Bearer sesame":
                challenge = f'Bearer realm="{token_server.url("/token")}",service="test"'
                request.send(401, b"", {"WWW-Authenticate": challenge})
            elif needs_accept and "oci.image" not in request.headers.get("Accept", ""):
                request.send(404)
            else:
                request.send_file(data)

        return answer

    def add(kind, data, *tags):
        for reference in (f"sha256:{sha256(data)}", *tags):
            server.serve(f"/v2/{repository}/{kind}/{reference}", guarded(data, kind == "manifests"))
        return {"digest": f"sha256:{sha256(data)}", "size": len(data)}

    token_server.serve("/token?service=test", status(200, b'{"token": "sesame"}'))
    config = add("blobs", json.dumps({"config": {"Env": list(variables)}}).encode())
    manifest = add(
        "manifests",
        json.dumps({"config": config, "layers": [add("blobs", layer) for layer in layers]}).encode(),
    )
    platforms = [
        {"digest": f"sha256:{'0' * 64}", "platform": {"os": "linux", "architecture": "arm64"}},
        {**manifest, "platform": {"os": "linux", "architecture": "amd64"}},
    ]
    index = add("manifests", json.dumps({"manifests": platforms}).encode(), "stable")
    return f"{server.url('').removeprefix('http://')}/{repository}:stable", index["digest"]
