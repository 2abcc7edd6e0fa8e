"""Loads a recipe file into a validated `Recipe`, or reports all its issues at once."""

from itertools import islice
from pathlib import Path

import attrs

from tfrecipe import limits
from tfrecipe.catalog.loader import catalog_of
from tfrecipe.catalog.roles import roles
from tfrecipe.recipe.discovery import project_of
from tfrecipe.recipe.extends import Table, merge_extends, read_extends_chain
from tfrecipe.recipe.model import Component, Recipe, RecipeFile
from tfrecipe.recipe.requirement_line import Requirements, is_direct
from tfrecipe.recipe.requirements import RequirementsReader
from tfrecipe.recipe.validation import check
from tfrecipe.schema.converter import structure
from tfrecipe.schema.document import Document, KeyPath, ValidationIssue, validation_error
from tfrecipe.schema.types import Name


def load_recipe(path: Path, text: str | None = None) -> Recipe:
    """Load and validate a recipe with all that it inherits.

    `text` replaces the file's content, so that an edit can be tried before it is written.
    """
    documents = read_extends_chain(path, text)
    table, issues = merge_extends(documents)
    readers = _take_direct_references(table, documents, issues)
    requirements: dict[Name, Requirements] = {}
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
                readers[name] = reader = RequirementsReader(project_of(path))
                components[name] = _with_requirements_file(name, component, reader, issues)
            if name in readers:
                requirements[name] = readers[name].requirements
    if contents is None or issues:
        raise validation_error("bad-recipe", issues, documents, "docs/recipes.md describes every key.")
    return Recipe(path=path, requirements=requirements, **attrs.asdict(contents, recurse=False))


def _take_direct_references(
    table: Table, documents: list[Document], issues: list[ValidationIssue]
) -> dict[str, RequirementsReader]:
    """Read each entry of a `pypi` list that names a path or URL, and leave only its name in the list."""
    readers: dict[str, RequirementsReader] = {}
    components = table.get("components")
    for name, component in components.items() if isinstance(components, dict) else ():
        entries = component.get("pypi", []) if isinstance(component, dict) else []
        entries, kept = entries if isinstance(entries, list) else [entries], []
        for index, entry in enumerate(entries):
            if not isinstance(entry, str) or not (is_direct(entry) or entry.startswith("-e")):
                kept.append(entry)
                continue
            key = ("components", name, "pypi", index)
            document = next(each for each in documents if each.find(key)[0] >= 3 or each is documents[-1])
            reader = readers.setdefault(name, RequirementsReader(project_of(document.path)))
            try:
                kept += filter(None, [reader.read_entry(entry, document.path, document.find(key)[1]).spec])
            except ValueError as error:
                issues.append(ValidationIssue(key, str(error)))
        if kept != entries:
            component["pypi"] = kept
    return readers


def _with_requirements_file(
    name: Name, component: Component, reader: RequirementsReader, issues: list[ValidationIssue]
) -> Component:
    """Return a component with its file's requirements and options. The file's problems join `issues`."""
    assert component.requirements
    try:
        reader.read_file(component.requirements)
    except ValueError as error:
        reader.problems.append(str(error))
    problems = reader.problems[: limits.REPORTED_ISSUES]
    issues += [ValidationIssue(("components", name, "requirements"), problem) for problem in problems]
    return attrs.evolve(
        component,
        pypi=tuple(line.spec for line in reader.requirements.lines if line.spec),
        pypi_options=component.pypi_options.merged_with(reader.options),
    )


def _with_role(name: Name, component: Component) -> Component:
    return attrs.evolve(component, role=name) if name in roles() and not component.role else component


def _is_follow_on(issue: ValidationIssue, invalid_tables: set[KeyPath]) -> bool:
    """Return whether an issue may only follow from a nearby key that was invalid, and so was left out."""
    return issue.incomplete and issue.key[:2] in invalid_tables
