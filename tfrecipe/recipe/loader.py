"""From a file to a checked Recipe, or to all of its faults at once."""

from itertools import islice
from pathlib import Path

import attrs

from tfrecipe import limits
from tfrecipe.catalog.loader import catalog_of
from tfrecipe.catalog.roles import roles
from tfrecipe.recipe.discovery import project_of
from tfrecipe.recipe.extends import merge_extends, read_extends_chain
from tfrecipe.recipe.model import Component, Recipe, RecipeFile
from tfrecipe.recipe.requirements import read_requirements
from tfrecipe.recipe.validation import check
from tfrecipe.schema.converter import structure
from tfrecipe.schema.document import KeyPath, ValidationIssue, fault_error
from tfrecipe.schema.types import Name


def load_recipe(path: Path, text: str | None = None) -> Recipe:
    """`text` stands in for the file's own, so that an edit can be tried before it is written."""
    family = read_extends_chain(path, text)
    table, faults = merge_extends(family)
    contents, unreadable = structure(table, RecipeFile)
    faults += unreadable
    if contents:
        components = {
            name: _with_role(name, contents.components[name]) for name in sorted(contents.components)
        }
        contents = attrs.evolve(contents, components=components)
        found = check(contents, set(table["components"]), lambda: catalog_of(project_of(path)).cards)
        troubled = {fault.key[:2] for fault in unreadable}
        faults += islice((fault for fault in found if not _is_echo(fault, troubled)), limits.FAULTS_TOLD)
        for name, component in components.items():
            if component.requirements:
                try:
                    specs = tuple(read_requirements(component.requirements))
                    components[name] = attrs.evolve(component, pypi=specs)
                except ValueError as error:
                    faults.append(ValidationIssue(("components", name, "requirements"), str(error)))
    if contents is None or faults:
        raise fault_error("bad-recipe", faults, family, "docs/recipes.md describes every key.")
    return Recipe(path=path, **attrs.asdict(contents, recurse=False))


def _with_role(name: Name, component: Component) -> Component:
    return attrs.evolve(component, role=name) if name in roles() and not component.role else component


def _is_echo(fault: ValidationIssue, troubled: set[KeyPath]) -> bool:
    """Whether a fault may only repeat that a key beside it was unreadable, and so was left out."""
    return fault.incomplete and fault.key[:2] in troubled
