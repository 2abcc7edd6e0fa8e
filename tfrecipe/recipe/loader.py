"""Loads a recipe file into a validated `Recipe`, or reports all its issues at once."""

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
from tfrecipe.schema.document import KeyPath, ValidationIssue, validation_error
from tfrecipe.schema.types import Name


def load_recipe(path: Path, text: str | None = None) -> Recipe:
    """Load and validate a recipe with all that it inherits.

    `text` replaces the file's content, so that an edit can be tried before it is written.
    """
    documents = read_extends_chain(path, text)
    table, issues = merge_extends(documents)
    contents, unreadable = structure(table, RecipeFile)
    issues += unreadable
    if contents:
        components = {
            name: _with_role(name, contents.components[name]) for name in sorted(contents.components)
        }
        contents = attrs.evolve(contents, components=components)
        found = check(contents, set(table["components"]), lambda: catalog_of(project_of(path)).cards)
        invalid_tables = {issue.key[:2] for issue in unreadable}
        issues += islice(
            (issue for issue in found if not _is_follow_on(issue, invalid_tables)), limits.REPORTED_ISSUES
        )
        for name, component in components.items():
            if component.requirements:
                try:
                    specs = tuple(read_requirements(component.requirements))
                    components[name] = attrs.evolve(component, pypi=specs)
                except ValueError as error:
                    issues.append(ValidationIssue(("components", name, "requirements"), str(error)))
    if contents is None or issues:
        raise validation_error("bad-recipe", issues, documents, "docs/recipes.md describes every key.")
    return Recipe(path=path, **attrs.asdict(contents, recurse=False))


def _with_role(name: Name, component: Component) -> Component:
    return attrs.evolve(component, role=name) if name in roles() and not component.role else component


def _is_follow_on(issue: ValidationIssue, invalid_tables: set[KeyPath]) -> bool:
    """Return whether an issue may only follow from a nearby key that was invalid, and so was left out."""
    return issue.incomplete and issue.key[:2] in invalid_tables
