"""Parses Python of any age, and the code cells of notebooks."""

import ast
import json
import re
import warnings
from contextlib import suppress

_PYTHON_2 = re.compile(
    r"""(^|[:;]\s*)(print\s*["']|print\s+[^\s(=]|exec\s+[^\s(=])|^except\s+[\w.]+\s*,\s*\w+\s*:|^raise\s+\w+\s*,"""
)
_PRINT = re.compile(r"""(?m)^([ \t]*)print(?:[ \t]*["']|[ \t]+[^\s(=]).*""")
_UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


def parse(text: str) -> tuple[ast.Module, int | None]:
    """Parse source, and return its tree with the number of a line that only Python 2 accepts, if any.

    Source that today's Python rejects is parsed a line at a time, which still shows its imports and names.
    """
    with warnings.catch_warnings(action="ignore"):
        with suppress(*_UNPARSABLE):
            return ast.parse(text), None
        with suppress(*_UNPARSABLE):
            # Most old files differ only by one-line print statements, and keep their structure this way.
            if found := _PRINT.search(text):
                return ast.parse(_PRINT.sub(r"\1pass", text)), text.count("\n", 0, found.start()) + 1
        body: list[ast.stmt] = []
        python_2, block = None, ""
        for number, line in enumerate(text.split("\n"), 1):
            if not (code := line.strip()) or code.startswith("#"):
                continue
            indented = line[0].isspace()
            block = block if indented else code
            if tree := _parse_line(code, indented, block):
                body += ast.increment_lineno(tree, number - 1).body
            elif _PYTHON_2.search(code):
                python_2 = python_2 or number
        return ast.Module(body, []), python_2


def _parse_line(code: str, indented: bool, block: str) -> ast.Module | None:
    """Parse one line, after closing what it leaves open. It keeps whether it is in a function or a `try`."""
    for ending in ("", " pass", ")", "_)", "))"):
        with suppress(*_UNPARSABLE):
            tree = ast.parse(code.removesuffix("\\") + ending)
            if indented and block.startswith(("try", "except")):
                tree.body = [ast.Try(tree.body, [], [], [])]
            elif indented:
                tree.body = [ast.If(ast.Constant(True), tree.body, [])]
            return tree
    return None


def notebook_cells(text: str) -> list[tuple[int, str]]:
    """List a notebook's code cells by number, less IPython's commands. Raise ValueError if damaged."""
    try:
        notebook = json.loads(text)
        cells = [cell for sheet in notebook.get("worksheets", [notebook]) for cell in sheet["cells"]]
        sources = [
            (number, "".join(cell.get("source") or cell.get("input") or ()))
            for number, cell in enumerate(cells, 1)
            if cell["cell_type"] == "code"
        ]
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError("this is not a notebook") from error
    return [
        (number, re.sub(r"(?m)^([ \t]*)[%!].*", r"\1pass", source))
        for number, source in sources
        if not re.match(r"\s*%%(?!time|capture)", source)
    ]
