"""Real Bazel releases from before 4.0, which Bazel's makers publish on npm."""

import subprocess
import tarfile

from tfrecipe.digest import hash_file

# The sha256 of the program in each package.
PROGRAMS = {
    "0.17.2": "674757d40d4ac0f0175df7fe84cd7250cbf67ac7ebac565e905fdc7e24c0fac5",
    "0.18.0": "bb473e366d021c1409ab4f6862c357d6590e952f61c89d342178c6340d9074e1",
    "0.19.1": "e11f0e2118d33f635596034ca97efde17783f0e356e6dbf487f417a24eafe8f5",
    "0.24.1": "e18e2877e18a447eb5d94f5efbec375366d82af6443c6a83a93c62657a7b1c32",
    "0.25.1": "9fe5a74fa319e771b0328b42f79bf00496592fd9c0989247b4dd322ce9a082e9",
    "0.26.1": "6c50e142a0a405d3d8598050d6c1b3920c8cdb82a7ffca6fc067cb474275148f",
    "0.28.1": "daa27fbf9213b3dbc8509a8481f7d99cce6815cf54c50d5d3af5ec2b4c41d31f",
    "0.29.0": "ae34ffeea356a5e08137abfa02d6f026e93f0f21e5490c6639e31aedad4226a6",
    "2.0.0": "4df79462c6c3ecdeeee7af99fc269b52ab1aa4828ef3bc359c1837d3fafeeee7",
}


def bazel_component(version, folder):
    """Fetch a release into `folder` through the configured npm registry, and return its line of a recipe."""
    name = f"bazel-{version}-linux-x86_64"
    command = ["npm", "pack", "--silent", "--ignore-scripts", f"@bazel/bazel-linux_x64@{version}"]
    packed = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    with tarfile.open(folder / packed) as package:
        (folder / name).write_bytes(package.extractfile(f"package/{name}").read())
    (folder / packed).unlink()
    assert hash_file(folder / name) == PROGRAMS[version]
    url = (folder / name).as_uri()
    return f'bazel = {{ version = "{version}", url = "{url}", sha256 = "{PROGRAMS[version]}" }}'
