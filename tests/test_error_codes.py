"""docs/errors.md lists exactly the error codes that the source can raise, each with its exit statuses."""

import ast
import re
from functools import cache

import pytest

from tests.support.lab import REPOSITORY, spawn
from tfrecipe import errors

# A finding that refuses gives its rule's name to the error. These modules make each function's findings.
FINDINGS = {
    "built_findings": "tfrecipe/diagnose/binary/gpu_targets.py",
    "resource_findings": "tfrecipe/diagnose/host/resources.py",
}
# The base class is raised for an interruption alone.
EXIT_STATUSES = {"TfrecipeError": 130} | {
    kind.__name__: kind.exit_code for kind in errors.TfrecipeError.__subclasses__()
}


@cache
def modules():
    """Parse the source. Each node gets the definitions around it as `scopes`, the innermost first."""
    trees = {}
    for path in REPOSITORY.glob("tfrecipe/**/*.py"):
        trees[path] = tree = ast.parse(path.read_text())
        tree.scopes = []
        for node in ast.walk(tree):
            is_scope = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
            for child in ast.iter_child_nodes(node):
                child.scopes = [node, *node.scopes] if is_scope else node.scopes
    return trees


@cache
def calls():
    return [node for tree in modules().values() for node in ast.walk(tree) if isinstance(node, ast.Call)]


def calls_of(name):
    return [
        call for call in calls() if name in (getattr(call.func, "id", ""), getattr(call.func, "attr", ""))
    ]


def argument(call, position, name):
    """Return the argument at this position or with this keyword, as a list of one or none."""
    return call.args[position : position + 1] or [each.value for each in call.keywords if each.arg == name]


def passed_to(function, name):
    """Return a parameter's default, and what each caller passes for it."""
    names = [each.arg for each in function.args.args if each.arg not in ("self", "cls")]
    defaults = dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
    callers = calls_of(function.scopes[0].name if function.name == "__init__" else function.name)
    if function.args.args[0].arg == "cls":
        # Without this, `os.read` would count as a caller of `Document.read`.
        receivers = ("cls.", f"{function.scopes[0].name}.")
        callers = [call for call in callers if ast.unparse(call.func).startswith(receivers)]
    passed = [value for call in callers for value in argument(call, names.index(name), name)]
    return passed + ([defaults[name]] if name in defaults else [])


def bound_to(variable):
    """Return the expressions that a variable can hold."""
    for scope in variable.scopes:
        if isinstance(scope, ast.FunctionDef) and variable.id in [each.arg for each in scope.args.args]:
            return passed_to(scope, variable.id)
        found = []
        for node in ast.walk(scope):
            match node:
                case ast.Assign(targets=[ast.Name(id=variable.id)]):
                    found.append(node.value)
                case ast.Assign(targets=[ast.Tuple(elts=[ast.Name(id=variable.id), *_])]):
                    found.append(node.value)
        if found:
            return found
    return []


def refusing_rules(module):
    """Yield the rule of each finding in a module, unless that finding is only ever a warning."""
    for call in calls_of("Finding") + calls_of("_finding"):
        # `_finding` only passes its arguments on, and only `doctor` asks for `place_findings`.
        if call.scopes[-1] is module and call.scopes[0].name not in ("_finding", "place_findings"):
            (rule,), (level,) = argument(call, 0, "rule"), argument(call, 1, "level")
            if ast.unparse(level) != "WARN":
                yield rule


def codes_in(node):
    """Return the codes that an expression can give. A row of a table has its code first."""
    match node:
        case ast.Constant(value=str(code)):
            return {code}
        case ast.IfExp():
            sources = [node.body, node.orelse]
        case ast.Name():
            sources = bound_to(node)
        case ast.Tuple(elts=[first, *_]) | ast.Subscript(value=first, slice=ast.Constant(value=0)):
            sources = [first]
        case ast.Dict():
            sources = node.values
        case ast.Call(func=ast.Attribute(value=table, attr="get"), args=[_, default]):
            sources = [table, default]
        case ast.Attribute(attr="code"):
            # The module passes on the code of an exception class of its own.
            methods = [each for each in ast.walk(node.scopes[-1]) if getattr(each, "name", "") == "__init__"]
            coded = [method for method in methods if "code" in [each.arg for each in method.args.args]]
            if not coded:
                return set()  # the code of another TfrecipeError, which is counted where that one is raised
            sources = [value for method in coded for value in passed_to(method, "code")]
        case ast.Attribute(attr="rule"):
            files = [file for name, file in FINDINGS.items() if name in ast.unparse(node.scopes[0])]
            sources = [rule for file in files for rule in refusing_rules(modules()[REPOSITORY / file])]
        case _:
            sources = []
    assert sources, f"cannot tell which codes `{ast.unparse(node)}` gives, on line {node.lineno}"
    return set().union(*map(codes_in, sources))


def test_the_docs_list_every_code_with_its_exit_statuses_and_no_other():
    raised = set()
    for name, status in EXIT_STATUSES.items():
        for call in calls_of(name):
            (code,) = argument(call, 0, "code")
            raised |= {(each, status) for each in codes_in(code)}
    rows = re.findall(r"(?m)^\| `(.+?)` \| ([\d, ]+) \| \S", (REPOSITORY / "docs/errors.md").read_text())
    assert {(code, int(status)) for code, statuses in rows for status in statuses.split(",")} == raised


def test_an_expected_error_must_have_that_code(lab):
    for run in (lab.cli, spawn):
        assert run("realize", "absent", error="no-recipe").err == run("realize", "absent", code=2).err
        with pytest.raises(AssertionError, match="stale-lock"):
            run("realize", "absent", error="stale-lock")
