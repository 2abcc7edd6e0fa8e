"""Implement `tfrecipe add` and `tfrecipe remove`."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from tfrecipe.api.edit.transaction import EditResult, commit, load_edited, open_editor
from tfrecipe.errors import InputError
from tfrecipe.lockfile.graph import DependencyGraph
from tfrecipe.lockfile.model import MAIN_GROUP
from tfrecipe.net.http import local_path
from tfrecipe.recipe.editor import Editor
from tfrecipe.recipe.extends import absolute_path, merge_extends, read_extends_chain
from tfrecipe.recipe.model import Recipe
from tfrecipe.recipe.requirement_line import is_direct, parse_requirement
from tfrecipe.reporter import Reporter
from tfrecipe.schema.types import PARSERS, Name, PypiSpec
from tfrecipe.text import display_path, suggestion

PYPI, CONDA = "pypi", "conda"
_NEW_COMPONENT = {PYPI: "libs", CONDA: "conda-libs"}


def add(
    path: Path, specs: Iterable[str], kind: str, into: str | None, then_lock: bool, reporter: Reporter
) -> EditResult:
    """Add PyPI or conda requirements to a recipe, in the component `into` if that is given."""
    editor = open_editor(path)
    return commit(editor, [put(editor, spec, kind, into) for spec in specs], then_lock, reporter)


def remove(path: Path, names: Iterable[str], then_lock: bool, reporter: Reporter) -> EditResult:
    """Remove packages or whole components from a recipe. A component that is left empty is removed too."""
    editor, changes = open_editor(path), []
    for name in dict.fromkeys(names):
        recipe = load_edited(editor)
        found = list(find_requirements(recipe, name))
        changes += [f"{component_name}: -{spec}" for component_name, _, spec in found]
        # A component may require a package twice, for example under two environment markers.
        for component_name, kind in dict.fromkeys(
            (component_name, kind) for component_name, kind, _ in found
        ):
            rest = [
                other
                for other in _declared_specs(editor, recipe, component_name, kind)
                if package_of(other) != package_of(name)
            ]
            if rest:
                editor.update(component_name, {kind: rest})
            else:
                _drop(editor, component_name, recipe)
        if not found:
            changes.append(_remove_component(editor, name, recipe))
    return commit(editor, changes, then_lock, reporter)


def put(editor: Editor, spec: str, kind: str, into: str | None = None) -> str:
    """Add a requirement, replacing any other for the same package, and describe the change."""
    spec, recipe = _validate_spec(spec, kind, editor.path), load_edited(editor)
    package = package_of(spec)
    existing = [name for name, its_kind, _ in find_requirements(recipe, package) if its_kind == kind]
    names = [into] if into else list(dict.fromkeys(existing)) or [_default_component(recipe, kind)]
    for name in names:
        component = recipe.components.get(Name(name))
        if component and _kinds_of(Name(name), recipe) != [kind]:
            raise InputError("usage", f"{name} is not a `{kind}` component", "Name another with --to.")
        specs = _declared_specs(editor, recipe, name, kind) if component else []
        replaced = [spec if package_of(other) == package else other for other in specs]
        editor.update(name, {kind: list(dict.fromkeys([*replaced, spec]))})
        if not component and recipe.environment.components is not None:
            editor.table("environment")["components"] = [*recipe.environment.components, name]
    return f"{', '.join(names)}: +{spec}"


def package_of(spec: str) -> str:
    """Return the normalized package name in a PyPI requirement or a conda spec.

    A path or URL that is written without a name stands for itself.
    """
    if re.match(r"-e\s|[./~]|[\w+]+://|git\+|file:", spec.strip()):
        return spec.strip()
    return canonicalize_name(re.split(r"[^\w.-]", spec.strip().split("::")[-1])[0])


def find_requirements(recipe: Recipe, package: str) -> Iterator[tuple[str, str, str]]:
    """Yield the component name, kind and spec of each requirement for a package.

    Raise `InputError` if the requirement comes from a requirements file, which tfrecipe does not edit.
    """
    for name, component in recipe.components.items():
        for kind, specs in ((PYPI, component.pypi), (CONDA, component.conda)):
            for spec in specs:
                if package_of(spec) == package_of(package):
                    if component.requirements:
                        message = f"{package} is asked for in {display_path(component.requirements)}"
                        raise InputError("usage", message, "Edit that file.")
                    yield name, kind, spec


def _kinds_of(name: Name, recipe: Recipe) -> list[str]:
    """Return a component's source keys. A `pypi` list of nameless paths and URLs is empty once loaded."""
    return recipe.components[name].source_keys or ([PYPI] if name in recipe.requirements else [])


def _direct_entry(spec: str, recipe: Path) -> str:
    """Check a requirement that names a path or URL, and make its path relative to the recipe."""
    paths = []

    def locate(written: str) -> Path:
        paths.append(written)
        return Path(absolute_path(local_path(written) or written, Path.cwd()))

    try:
        line = parse_requirement(spec.removeprefix("-e "), spec, locate, editable=spec.startswith("-e "))
    except ValueError as error:
        raise InputError("usage", f"{spec}: {error}") from None
    if not paths or not line.source or paths[0].startswith(("/", "~", "file:")):
        return spec
    route = os.path.relpath(locate(paths[0]), recipe.parent)
    before, at, rest = spec.partition("@") if line.spec and not line.source.is_wheel else ("", "", spec)
    return before + at + rest.replace(paths[0], route if route.startswith(".") else f"./{route}", 1)


def _validate_spec(spec: str, kind: str, recipe: Path) -> str:
    if kind == CONDA:
        from rattler import MatchSpec
        from rattler.exceptions import InvalidMatchSpecError

        try:
            MatchSpec(spec)
        except InvalidMatchSpecError as error:
            raise InputError(
                "usage", f"{spec!r} is not a conda spec: {error}", 'Write "cmake=3.27".'
            ) from None
        return spec.strip()
    if spec.endswith((".txt", ".in")):
        raise InputError(
            "usage", f"{spec} is a file, not a package", f'In the recipe, write libs.requirements = "{spec}".'
        )
    if is_direct(spec) or spec.startswith("-e "):
        return _direct_entry(spec.strip(), recipe)
    # As in a stack, "numpy=1.14" is any 1.14.x.
    spec = re.sub(r"^([\w.-]+(?:\[.*\])?)=(\d+(?:\.\d+)*)$", r"\1==\2.*", spec.strip())
    try:
        PARSERS[PypiSpec](spec)
    except ValueError as error:
        raise InputError("usage", str(error), "Quote it, so that the shell leaves < and > alone.") from None
    return spec


def _declared_specs(editor: Editor, recipe: Recipe, name: str, kind: str) -> list[str]:
    """Return a component's specs as the recipe file spells them, or else as it inherits them."""
    own = editor.table("components").get(editor.spelling(name))
    specs = (
        own[kind] if isinstance(own, dict) and kind in own else getattr(recipe.components[Name(name)], kind)
    )
    return [specs] if isinstance(specs, str) else list(specs)


def _default_component(recipe: Recipe, kind: str) -> str:
    """Choose the component that receives a new package when the user names none."""
    usual, components = _NEW_COMPONENT[kind], recipe.components
    listed = recipe.environment.components
    plain = [
        name
        for name in (DependencyGraph(components).roots if listed is None else listed)
        if not components[name].role and _kinds_of(name, recipe) == [kind]
        # A component that is named after a package is for that package alone.
        if components[name].group == MAIN_GROUP
        and name not in map(package_of, getattr(components[name], kind))
    ]
    return usual if usual in plain or not plain else plain[0]


def _remove_component(editor: Editor, name: str, recipe: Recipe) -> str:
    if name not in recipe.components:
        packages = [package_of(spec) for c in recipe.components.values() for spec in (*c.pypi, *c.conda)]
        message = (
            f"{recipe.name} does not ask for '{name}'{suggestion(name, [*recipe.components, *packages])}"
        )
        raise InputError("no-component", message, f"`tfrecipe why {name}` says what else brings it in.")
    _drop(editor, name, recipe)
    return f"{name} was removed"


def _drop(editor: Editor, name: str, recipe: Recipe) -> None:
    """Delete a component, or set it to `false` if it is inherited."""
    inherited = merge_extends(read_extends_chain(editor.path)[1:])[0].get("components", {})
    components = editor.table("components")
    if name in inherited:
        components[editor.spelling(name)] = False
    else:
        del components[editor.spelling(name)]
    if name in (listed := recipe.environment.components or ()):
        editor.table("environment")["components"] = [other for other in listed if other != name]
