"""The facts about TensorFlow's real configure scripts, and small texts that have the same traits."""

import tomllib

from tests.support.lab import REPOSITORY

_ROWS = tomllib.loads((REPOSITORY / "tests/catalog/configure-scripts.toml").read_text())["release"]
RELEASES = {version: row for row in _ROWS for version in row["versions"]}


def outline(release):
    """Return a tree's files, with a script that reads, mentions and holds what the release's does."""
    if release["script"] == "configure.py":
        lines = [f"os.environ.get('{name}')" for name in release["reads"]]
        for name in release["only_mentions"]:
            lines += [f'"""For example,\n"{name}".\n"""', f"# {name}", f"environ_cp['{name}'] = '0'"]
        lines = ["import os", "environ_cp = {}", *lines, *(f"str('{text}')" for text in release["holds"])]
    else:
        lines = [f': "${name}"' for name in release["reads"]]
        lines += [f"{name}=0 # {name}" for name in release["only_mentions"]]
        lines += [f": {text}" for text in release["holds"]]
    configs = "".join(f"build:{name} --define={name}=true\n" for name in release["configs"])
    return {release["script"]: "\n".join(lines) + "\n", "tools/bazel.rc": configs}
