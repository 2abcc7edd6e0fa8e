import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.archives import Program, tar
from tests.support.images import base_layer, publish
from tests.support.lab import REPOSITORY, spawn
from tfrecipe.files import remove_tree

GCC = tar({"bin/gcc": Program("#!/bin/sh\necho 5.4.0\n")})


def image_recipe(lab, image, gcc="5.4"):
    lab.recipe(
        f"""
        [components]
        system.image = "{image}"
        gcc = {{ host = true, version = "{gcc}" }}
        app = {{ needs = ["gcc"], build.run = '{{ "$CC"; echo "$FROM_IMAGE"; ls /usr; }} > "$out/said"' }}
        """
    )


@pytest.mark.usefixtures("_sandboxed")
def test_a_tag_is_locked_to_its_digest_and_the_image_is_all_that_a_build_sees(lab, server):
    image, digest = publish(server, [base_layer(), GCC], ["PATH=/usr/bin", "FROM_IMAGE=yes"])
    image_recipe(lab, image)
    lab.cli("fetch")
    assert f"sha256:{lab.locked('system')['source']['sha256']}" == digest
    outcome = lab.realize("--offline")
    assert (outcome.path("app") / "said").read_text().split() == ["5.4.0", "yes", "bin"]
    assert outcome.json["components"]["app"]["isolation"] == "image"
    image_recipe(lab, image, gcc="6")
    assert "5.4.0" in lab.realize(code=6, error="host-version").err


def test_a_manifest_with_another_digest_is_refused(lab, server):
    image, digest = publish(server, [GCC])
    server.serve(f"/v2/lab/base/manifests/{digest}", b"{}")
    image_recipe(lab, f"{image}@{digest}")
    lab.cli("fetch", code=4, error="hash-mismatch")


def test_without_a_runner_it_stops_before_any_download(lab, server, monkeypatch):
    image_recipe(lab, "@".join(publish(server, [GCC])))
    monkeypatch.setenv("TFRECIPE_SANDBOX", "off")
    assert "Apptainer" in lab.realize(code=6, error="no-sandbox").err
    assert not server.requests


@pytest.fixture(scope="module")
def public_folder():
    """One that another user can enter, which pytest's own cannot be."""
    folder = Path(tempfile.mkdtemp(prefix="tfrecipe-test-"))
    folder.chmod(0o777)
    yield folder
    remove_tree(folder)


@pytest.fixture(scope="module")
def debian(public_folder):
    """A real Debian with gcc, in a real registry. debootstrap needs root, and uses apt's mirror."""
    folder = public_folder / "debian"
    folder.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    (folder / "registry.yml").write_text(
        f"version: 0.1\nstorage:\n  filesystem:\n    rootdirectory: {folder}/registry\nhttp:\n  addr: {address}\n"
    )
    registry = subprocess.Popen(
        ["docker-registry", "serve", "registry.yml"],
        cwd=folder,
        stderr=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
    )
    try:
        for command in (
            "debootstrap --variant=minbase --include=gcc,libc6-dev bookworm root",
            "find root/var/cache/apt -name *.deb -delete",
            "umoci init --layout layout",
            "umoci new --image layout:gcc",
            "umoci insert --image layout:gcc root /",
            f"skopeo copy --dest-tls-verify=false oci:layout:gcc docker://{address}/debian:gcc",
        ):
            subprocess.run(command.split(), cwd=folder, check=True, stdout=subprocess.DEVNULL)
        yield f"{address}/debian:gcc"
    finally:
        registry.terminate()
        registry.wait()


@pytest.mark.heavy
@pytest.mark.xdist_group("debian")
@pytest.mark.parametrize("runner", ["auto", "apptainer"])
def test_an_ordinary_user_compiles_inside_a_real_debian(debian, public_folder, runner):
    project = public_folder / runner
    project.mkdir(0o777)
    project.chmod(0o777)
    (project / "tools.toml").write_text('components.tools.conda = ["apptainer"]')
    (project / "app.toml").write_text(
        f"""
        [components]
        system.image = "{debian}"
        gcc = {{ host = true, version = "12" }}
        [components.app]
        needs = ["gcc"]
        build.variables.TEXT = 'a,b "$(c)"'
        build.run = '''
        test "$TEXT" = 'a,b "$(c)"'
        test ! -e {project}; test ! -e /usr/bin/git; test ! -w "$deps/gcc/bin"
        if (exec 3<>/dev/tcp/{debian.split("/")[0].replace(":", "/")}) 2>/dev/null; then exit 1; fi
        mkdir "$out/bin"
        echo 'int puts(const char*); int main(void) {{ return puts("compiled") < 0; }}' | "$CC" -x c - -o "$out/bin/app"
        '''
        """
    )
    variables = {"TFRECIPE_HOME": str(project / "store"), "HOME": str(project), "TFRECIPE_SANDBOX": runner}
    user = {"cwd": project, "variables": variables, "prefix": as_nobody()}
    if runner == "apptainer":
        tools = spawn("realize", "tools.toml", "--json", **user).json["environment"]
        variables["PATH"] = f"{os.environ['PATH']}:{tools}/bin"
    assert spawn("realize", "app.toml", "--json", **user).json["components"]["app"]["isolation"] == "image"
    assert spawn("run", "app.toml", "--", "app", **user).out == "compiled\n"
    assert (project / "store/format").stat().st_uid != 0


def as_nobody():
    """Words that make root an ordinary user who can still read this Python and this checkout."""
    script = []
    for needed in {Path(sys.base_prefix), Path(sys.prefix), REPOSITORY}:
        for closed in [folder for folder in needed.parents if not folder.stat().st_mode & 0o001][-1:]:
            script.append(f"exec 3<'{needed}'; mount -t tmpfs none '{closed}'; mkdir -p '{needed}'")
            script.append(f"mount --no-canonicalize --bind /proc/self/fd/3 '{needed}'")
    script.append('exec setpriv --reuid=65534 --regid=65534 --clear-groups "$@"')
    return ["unshare", "--mount", "sh", "-ec", "\n".join(script), "sh"]
