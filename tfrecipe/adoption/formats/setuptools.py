"""Reads setup.cfg, and as much of setup.py as shows without running it."""

import ast
import configparser
import re
from collections.abc import Iterator

from tfrecipe.adoption.declaration import Declaration
from tfrecipe.adoption.formats.requirements import include
from tfrecipe.adoption.syntax import parse


def read_cfg(declaration: Declaration) -> None:
    """Read a project's name, Python and requirements from setup.cfg."""
    config = configparser.ConfigParser(interpolation=None, strict=False)
    config.read_string(declaration.text)
    declaration.project = config.get("metadata", "name", fallback=None)
    if python := config.get("options", "python_requires", fallback=""):
        declaration.require_python(python.strip("\"'"), declaration.where("python_requires"))
    requires = config.get("options", "install_requires", fallback="").strip()
    if requires.startswith("file:"):
        for file in requires.removeprefix("file:").split(","):
            _include(declaration, file.strip())
    else:
        declaration.require_all(requires.splitlines())
    if config.has_section("options.extras_require"):
        for label, lines in config.items("options.extras_require"):
            declaration.omit_group(label, filter(None, lines.splitlines()))


def read_script(declaration: Declaration) -> None:
    """Read the arguments of setup(), following the variables and functions that they name."""
    script = _Script(parse(declaration.text)[0])
    arguments = script.setup_arguments()
    if arguments is None:
        if re.search(r"\bsetup\s*\(", declaration.text):
            declaration.decisions.add("omitted", declaration.file, "its call of setup() cannot be read")
        return
    # A script that only compiles an extension in place installs no code.
    declaration.is_package = not arguments or not arguments.keys() <= {
        "name",
        "ext_modules",
        "include_dirs",
        "cmdclass",
    }
    declaration.project = next((text for text, _ in script.strings(arguments.get("name"))), None)
    for text, line in script.strings(arguments.get("python_requires")):
        declaration.require_python(text, f"{declaration.file}:{line}")
    found = list(script.strings(requires := arguments.get("install_requires")))
    for text, line in found:
        if re.fullmatch(r"[\w./-]+\.(txt|in)", text):
            _include(declaration, text)
        else:
            for spec in filter(None, map(str.strip, text.splitlines())):
                declaration.require(spec, f"{declaration.file}:{line}")
    if requires and not found and not isinstance(requires, ast.List | ast.Tuple):
        where = f"{declaration.file}:{requires.lineno}"
        declaration.decisions.add("omitted", "install_requires", "only running the script reveals it", where)
    for extras in script.values(arguments.get("extras_require")):
        for key, value in (
            zip(extras.keys, extras.values, strict=True) if isinstance(extras, ast.Dict) else ()
        ):
            label = str(getattr(key, "value", "extras_require"))
            declaration.omit_group(label, (text for text, _ in script.strings(value)))


def _include(declaration: Declaration, file: str) -> None:
    folder = (declaration.repository.root / declaration.file).parent
    include(declaration, folder / file, declaration.where(file))


class _Script:
    """Follows names in a script to the expressions that they were given."""

    def __init__(self, tree: ast.Module) -> None:
        self.tree = tree
        self.given: dict[str, list[ast.AST]] = {}
        for node in ast.walk(tree):
            match node:
                case (
                    ast.Assign(targets=[ast.Name(name)], value=value)
                    | ast.AugAssign(target=ast.Name(name), value=value)
                    | ast.AnnAssign(target=ast.Name(name), value=ast.expr() as value)
                    | ast.withitem(optional_vars=ast.Name(name), context_expr=value)
                    | ast.Call(func=ast.Attribute(ast.Name(name), "append" | "extend"), args=[value])
                ):
                    self.given.setdefault(name, []).append(value)
                case ast.FunctionDef(name):
                    self.given.setdefault(name, []).append(node)

    def setup_arguments(self) -> dict[str, ast.expr] | None:
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == "setup":
                return {k.arg: k.value for k in node.keywords if k.arg} | {
                    name: value for k in node.keywords if not k.arg for name, value in self._items(k.value)
                }
        return None

    def _items(self, node: ast.expr) -> Iterator[tuple[str, ast.expr]]:
        for value in self.values(node):
            if isinstance(value, ast.Dict):
                yield from (
                    (str(getattr(k, "value", "")), v) for k, v in zip(value.keys, value.values, strict=True)
                )
            elif isinstance(value, ast.Call):
                yield from ((keyword.arg, keyword.value) for keyword in value.keywords if keyword.arg)

    def values(self, node: ast.AST | None) -> list[ast.AST]:
        return self.given.get(node.id, []) if isinstance(node, ast.Name) else [node] if node else []

    def strings(self, node: ast.AST | None, seen: frozenset[str] = frozenset()) -> Iterator[tuple[str, int]]:
        """Yield the strings that an expression is made of, or the files that a computed one reads."""
        match node:
            case ast.Constant(str(text)):
                yield text, node.lineno
            case ast.Name(name) if name not in seen:
                for value in self.given.get(name, ()):
                    yield from self.strings(value, seen | {name})
            case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
                for part in parts:
                    yield from self.strings(part, seen)
            case ast.BinOp(left, ast.Add(), right):
                yield from self.strings(left, seen)
                yield from self.strings(right, seen)
            case ast.IfExp(_, part) | ast.Starred(part):
                yield from self.strings(part, seen)
            case ast.AST() if not isinstance(node, ast.Name):
                for child in ast.iter_child_nodes(node):
                    found = self.strings(child, seen)
                    yield from (f for f in found if re.fullmatch(r"(?i)[\w./-]*req[\w./-]*\.(txt|in)", f[0]))
