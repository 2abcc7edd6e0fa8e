"""Change the hashes in a workspace's declarations, so that Bazel asks its cache for other files."""

from functools import cached_property
from pathlib import Path

from tfrecipe.digest import Sha256
from tfrecipe.errors import BuildError
from tfrecipe.sources.bazel.declarations import Declaration, literal_calls, workspace_files


class HashRewriter:
    """Edits the hashes in a source's WORKSPACE and .bzl files, in place."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self._replaced_everywhere: set[Sha256] = set()

    @cached_property
    def _files(self) -> list[Path]:
        return workspace_files(self._source)

    def set_hash(self, declaration: Declaration, sha256: Sha256) -> None:
        """Set the hash in the call with the declaration's name, or else replace the old hash everywhere."""
        named = [file for file in self._files if declaration.name.encode() in file.read_bytes()]
        if [file for file in named if _set_in_calls(file, declaration.name, sha256)]:
            return
        old = declaration.sha256
        # Two names may share one constant, which the first of them has changed for both.
        if old in self._replaced_everywhere:
            return
        holders = [file for file in self._files if old and old.encode() in file.read_bytes()]
        if not (old and holders):
            message = f"cannot find where the source declares @{declaration.name}, to give it a hash"
            raise BuildError("no-external", message, "Add its `sha256` to the declaration with a patch.")
        for file in holders:
            file.write_bytes(file.read_bytes().replace(old.encode(), sha256.encode()))
        self._replaced_everywhere.add(old)


def _set_in_calls(file: Path, name: str, sha256: Sha256) -> bool:
    lines = file.read_bytes().splitlines(keepends=True)
    edits = []
    for call, attributes in literal_calls(file):
        values = {keyword.arg: keyword.value for keyword in call.keywords}
        if attributes["name"] == name and values.keys() & {"url", "urls"} and "integrity" not in values:
            value = values.get("sha256", values["name"])
            text = f'"{sha256}"' if "sha256" in values else f'"{name}", sha256 = "{sha256}"'
            start = sum(map(len, lines[: value.lineno - 1])) + value.col_offset
            end = sum(map(len, lines[: (value.end_lineno or 0) - 1])) + (value.end_col_offset or 0)
            edits.append((start, end, text.encode()))
    content = b"".join(lines)
    for start, end, replacement in sorted(edits, reverse=True):
        content = content[:start] + replacement + content[end:]
    if edits:
        file.write_bytes(content)
    return bool(edits)
