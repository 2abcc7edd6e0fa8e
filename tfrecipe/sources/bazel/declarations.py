"""Find the downloads that a Bazel workspace declares, without running Bazel.

This is the first level only: what a downloaded repository declares in turn shows when Bazel loads it.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from tfrecipe.digest import Sha256
from tfrecipe.files import walk
from tfrecipe.schema.types import PARSERS

_WORKSPACE_FILES = ("WORKSPACE", "WORKSPACE.bazel")
# The endings by which Bazel tells an archive's format, for the formats that tfrecipe can write.
_FORMATS = {
    "zip": (".zip", ".jar", ".war", ".aar", ".whl"),
    "tar": (".tar",),
    "tar.gz": (".tar.gz", ".tgz"),
    "tar.bz2": (".tar.bz2", ".tbz"),
    "tar.xz": (".tar.xz", ".txz"),
}


@attrs.frozen
class Declaration:
    """Describes one file that a repository rule downloads."""

    name: str
    urls: tuple[str, ...]
    sha256: Sha256 | None = None
    strip_prefix: str = ""
    # The rule's `type`, which names the format where the URL does not.
    type: str = ""
    # Set by the catalog for a file whose URLs it leaves out.
    filename: str = ""

    @property
    def content(self) -> str:
        """Return the hash, or else the URLs, so that declarations of one file under several names match."""
        return self.sha256 or " ".join(sorted(self.urls))

    @property
    def archive_format(self) -> str | None:
        """Return the archive format that Bazel infers, or None if it is not one that tfrecipe can write."""
        names = [f".{self.type}"] if self.type else [url.partition("?")[0] for url in self.urls]
        return next((kind for name in names for kind, ends in _FORMATS.items() if name.endswith(ends)), None)


def declarations_in(root: Path) -> list[Declaration]:
    """List a workspace's declarations by evaluating it.

    Files that today's Starlark cannot evaluate are searched for literal calls instead.
    """
    return list(dict.fromkeys(found for call in _calls(_Reader(root)) for found in downloads_of(call)))


def build_file_for(name: str, root: Path) -> bytes | None:
    """Return the BUILD file that a workspace gives to one of its repositories, or None if it gives none."""
    reader = _Reader(root)
    call = next((call for call in _calls(reader) if call["name"] == name), {})
    if "build_file_content" in call:
        return str(call["build_file_content"]).encode()
    file = reader.file_of(str(call.get("build_file", "")), root / "WORKSPACE")
    return file.read_bytes() if file else None


def _calls(reader: "_Reader") -> list[dict[str, Any]]:
    root = reader.root
    for name in _WORKSPACE_FILES:
        if (root / name).is_file():
            reader.evaluate(root / name)
    evaluated = set(reader.calls)
    literal = [attributes for file in reader.unfinished for _, attributes in literal_calls(file)]
    return [*reader.calls.values(), *(call for call in literal if call["name"] not in evaluated)]


def declarations_below(folder: Path) -> list[Declaration]:
    """List the literal declarations in the repositories that Bazel has unpacked so far."""
    files = workspace_files(folder) if folder.is_dir() else []
    return [found for file in files for _, call in literal_calls(file) for found in downloads_of(call)]


def repositories_used_in(root: Path) -> list[str]:
    """List the repositories that the labels in a workspace's WORKSPACE and .bzl files point into."""
    names = (re.findall(rb"@([\w.-]+)//", file.read_bytes()) for file in workspace_files(root))
    return sorted({name.decode() for found in names for name in found})


def workspace_files(root: Path) -> list[Path]:
    """List the top-level WORKSPACE files, and every .bzl file below `root`."""
    files = [(name, entry) for name, entry in walk(root) if entry.is_file(follow_symlinks=False)]
    return [Path(entry.path) for name, entry in files if name in _WORKSPACE_FILES or name.endswith(".bzl")]


def literal_calls(file: Path) -> Iterator[tuple[ast.Call, dict[str, Any]]]:
    """Yield each call that has a literal `name`, with those of its attributes that are literal too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return
    for call in (node for node in ast.walk(module) if isinstance(node, ast.Call)):
        attributes = {}
        for keyword in call.keywords:
            with suppress(ValueError, TypeError):
                attributes[keyword.arg or ""] = ast.literal_eval(keyword.value)
        if isinstance(attributes.get("name"), str):
            yield call, attributes


def downloads_of(call: Mapping[str, Any]) -> Iterator[Declaration]:
    """Yield the files that a repository rule with these attributes downloads."""
    name = call["name"]
    for prefix in ("", "jar_"):
        if urls := _urls(call.get(f"{prefix}urls")) + _urls(call.get(f"{prefix}url")):
            sha256 = clean_hash(call.get(f"{prefix}sha256") or call.get("integrity"))
            yield Declaration(
                name, urls, sha256, str(call.get("strip_prefix", "")), str(call.get("type", ""))
            )
    for attribute in ("sha256_urls", "sha256_urls_extract"):
        files = call.get(attribute)
        for written, urls in files.items() if isinstance(files, dict) else ():
            if sha256 := clean_hash(written):
                yield Declaration(name, _urls(urls), sha256)


def _urls(value: object) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple) else [value]
    return tuple(url for url in values if isinstance(url, str) and re.match(r"(https?|file)://", url))


def clean_hash(written: object) -> Sha256 | None:
    """Parse a declared hash into a sha256, or return None if it is not valid."""
    try:
        return Sha256(PARSERS[Sha256](str(written)))
    except ValueError:
        return None


class _Reader:
    """Evaluates a workspace and records its rule calls.

    Starlark can reach only what it is given, so this is safe outside the sandbox.
    """

    def __init__(self, root: Path) -> None:
        import starlark

        self._starlark, self.root = starlark, root
        self.calls: dict[str, dict[str, Any]] = {}
        # Files that failed, with all that they load: their calls may not have been reached.
        self.unfinished: list[Path] = []
        self._modules: dict[Path, Any] = {}
        extensions = starlark.LibraryExtension
        self._globals = starlark.Globals.extended_by([extensions.StructType, extensions.Json])
        self._dialect = starlark.Dialect.extended()
        self._dialect.enable_types = starlark.DialectTypes.DISABLE
        prelude = Path(__file__).with_name("prelude.bzl").read_text()
        names = re.findall(r"^(?:def )?([A-Za-z]\w*)(?:\(| =)", prelude, re.MULTILINE)
        self._preamble = f'load("prelude", {json.dumps(names)[1:-1]})\n'
        module = starlark.Module()
        module.add_callable("_report", self._report)
        module.add_callable("_names", lambda: json.dumps(list(self.calls)))
        starlark.eval(module, starlark.parse("prelude", prelude, self._dialect), self._globals)
        self._prelude = module.freeze()

    def _report(self, attributes: str) -> None:
        call = json.loads(attributes)
        if isinstance(call.get("name"), str):
            self.calls.setdefault(call["name"], call)

    def evaluate(self, file: Path) -> Any:
        """Return the file's symbols, or None if it cannot be evaluated."""
        if file not in self._modules:
            self._modules[file] = None
            # Old Bazels accept tabs, which this Starlark refuses.
            text = file.read_text(errors="replace").expandtabs()
            try:
                self._modules[file] = self._run(self._preamble + text, file)
            except self._starlark.StarlarkError:
                loaded = (
                    self.file_of(label, file) for label in re.findall(r"""load\(\s*["']([^"']+)""", text)
                )
                self.unfinished += [file, *filter(None, loaded)]
        return self._modules[file]

    def _run(self, text: str, file: Path) -> Any:
        starlark = self._starlark
        tree = starlark.parse(file.name, text, self._dialect)
        symbols: dict[str, dict[str, str]] = {}
        for load in tree.loads():
            values = {theirs: _stand_in_for(theirs, ours, text) for ours, theirs in load.symbols.items()}
            symbols.setdefault(load.module_id, {}).update(values)

        def load_module(label: str) -> Any:
            if label == "prelude":
                return self._prelude
            own = self.file_of(label, file)
            return (own and self.evaluate(own)) or self._stand_in(symbols[label])

        starlark.eval(module := starlark.Module(), tree, self._globals, starlark.FileLoader(load_module))
        return module.freeze()

    def _stand_in(self, symbols: dict[str, str]) -> Any:
        """Make a stub module for a file that belongs to another repository or failed to evaluate."""
        lines = [f"{name} = {value}" for name, value in symbols.items()]
        return self._run("\n".join(['load("prelude", _report = "report")', *lines]), self.root)

    def file_of(self, label: str, loader: Path) -> Path | None:
        """Return the workspace's own file that a label in the file `loader` names, if there is one."""
        found = re.fullmatch(r"(?:@(?:org_tensorflow)?)?//([^:]*):(.+)|:?([^@/:][^:]*)", label)
        if not found:
            return None
        file = loader.parent / found[3] if found[3] else self.root / found[1] / found[2]
        return file if file.is_file() and file.resolve().is_relative_to(self.root.resolve()) else None


def _stand_in_for(symbol: str, local_name: str, user: str) -> str:
    """Return the Starlark for a stub that suits the code in `user`.

    A constant is empty, and all else is a rule.
    """
    if symbol == "maybe":
        return "lambda rule, **attributes: rule(**attributes)"
    if symbol.isupper():
        return '""'
    members = sorted(set(re.findall(rf"\b{re.escape(local_name)}\.(\w+)\(", user)))
    return f"struct({', '.join(f'{member} = _report' for member in members)})" if members else "_report"
