"""Finds the issues in a recipe that show only when several keys are read together."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

import attrs

from tfrecipe import versions
from tfrecipe.catalog.gpus import find_card
from tfrecipe.catalog.roles import roles
from tfrecipe.lockfile.builds import WheelBuild
from tfrecipe.lockfile.graph import DependencyGraph
from tfrecipe.lockfile.model import ROLES_OUTSIDE_ENVIRONMENTS
from tfrecipe.recipe.channels import check_channel_names, check_channels
from tfrecipe.recipe.model import FORMAT, SOURCE_KEYS, Component, External, RecipeFile
from tfrecipe.recipe.pypi_options import check_pypi_options
from tfrecipe.recipe.tasks import check_tasks
from tfrecipe.schema.document import KeyPath, ValidationIssue
from tfrecipe.schema.types import Name, deps_named
from tfrecipe.text import display_path, suggestion


def check(
    recipe: RecipeFile, names: set[str], cards: Callable[[], Mapping[str, str]]
) -> Iterator[ValidationIssue]:
    """Yield a recipe's validation issues. `names` also has the components that were too invalid to read."""
    if recipe.format != FORMAT:
        yield ValidationIssue(("format",), f"this tfrecipe reads format {FORMAT}")
    yield from _check_target(recipe, cards)
    yield from _check_waivers(recipe)
    yield from _check_roles(recipe)
    yield from check_channels(recipe.channels)
    yield from check_pypi_options(("pypi",), recipe.pypi)
    for name, component in recipe.components.items():
        key = ("components", name)
        # The resolver fills in a role that TensorFlow needs.
        fillable = names | _unheld_roles(recipe) if component.role == "tensorflow" else names
        yield from _check_source(key, component)
        yield from check_channel_names((*key, "conda"), component.conda, recipe.channels)
        yield from _check_patches(key, component)
        yield from _check_project(name, recipe)
        yield from check_pypi_options((*key, "pypi_options"), component.pypi_options)
        for repository, external in component.externals.items():
            yield from _check_external((*key, "externals", repository), external)
        yield from _check_names((*key, "needs"), component.needs, recipe, fillable)
        yield from _check_names((*key, "run_needs"), component.run_needs, recipe, fillable)
        for project, sdist in component.sdists.items():
            yield from _check_names((*key, "sdists", project, "needs"), sdist.needs, recipe, names)
    yield from _check_names(("environment", "components"), recipe.environment.components or (), recipe, names)
    yield from _check_tests(recipe)
    yield from check_tasks(recipe.tasks)
    graph = DependencyGraph(recipe.components)
    if cycle := graph.find_cycle():
        yield ValidationIssue(("components", cycle[0]), f"components need each other: {' -> '.join(cycle)}")
    needed = {need for c in recipe.components.values() for need in (*c.needs, *c.run_needs)}
    if needed <= recipe.components.keys():
        present = {component.role for component in recipe.components.values()}
        for name in recipe.components:
            yield from _check_build(name, recipe, graph, present)
        yield from _check_environment(recipe)


def _check_target(recipe: RecipeFile, cards: Callable[[], Mapping[str, str]]) -> Iterator[ValidationIssue]:
    target = recipe.target
    for index, card in enumerate(target.gpus):
        try:
            find_card(card, cards())
        except ValueError as error:
            yield ValidationIssue(("target", "gpus", index), str(error))
    if not re.fullmatch(r"2\.\d{1,2}", target.glibc):
        yield ValidationIssue(("target", "glibc"), f'{target.glibc!r} is not a glibc version such as "2.17"')
    if target.cpu == "native":
        yield ValidationIssue(
            ("target", "cpu"), '"native" differs between machines; name the CPU, as "x86-64-v3" does'
        )


def _check_waivers(recipe: RecipeFile) -> Iterator[ValidationIssue]:
    for rule, reason in recipe.waive.items():
        if not reason.strip():
            yield ValidationIssue(("waive", rule), "say why this rule does not apply here")


def _unheld_roles(recipe: RecipeFile) -> set[str]:
    held = {component.role for component in recipe.components.values()}
    return roles().keys() - held - {*ROLES_OUTSIDE_ENVIRONMENTS, "tensorflow"}


def _check_roles(recipe: RecipeFile) -> Iterator[ValidationIssue]:
    holders: dict[str, str] = {}
    for name, component in recipe.components.items():
        key, role = ("components", name), component.role
        if role and role not in roles():
            yield ValidationIssue((*key, "role"), f"unknown role '{role}'{suggestion(role, roles())}")
        elif role and holders.setdefault(role, name) != name:
            yield ValidationIssue((*key, "role"), f"'{holders[role]}' already has the role {role}")
        if component.prebuilt and (role != "tensorflow" or component.build):
            yield ValidationIssue((*key, "prebuilt"), "only a `tensorflow` with no `build` can be prebuilt")
        if component.for_cuda and not re.fullmatch(r"\d+(\.\d+)*", component.for_cuda):
            yield ValidationIssue(
                (*key, "for_cuda"), f'{component.for_cuda!r} is not a CUDA version such as "9.1"'
            )
        if component.version and (role or component.host):
            try:
                versions.specifier(component.version)
            except ValueError:
                message = f'{component.version!r} is not a version such as "9.1" or a range such as ">=9,<10"'
                yield ValidationIssue((*key, "version"), message)
        elif component.version and not component.source_keys and not component.build:
            advice = f'give it one, such as pypi = ["{name}"], or name a role{suggestion(name, roles())}'
            yield ValidationIssue(key, f"'{name}' has a version but no source: {advice}", incomplete=True)


def _check_source(key: KeyPath, component: Component) -> Iterator[ValidationIssue]:
    chosen = component.source_keys
    if len(chosen) > 1:
        yield ValidationIssue(
            (*key, chosen[1]), f"a component has one source, and this has {' and '.join(chosen)}"
        )
    for extra in sorted({extra for extras in SOURCE_KEYS.values() for extra in extras}):
        owners = [source for source, extras in SOURCE_KEYS.items() if extra in extras]
        if getattr(component, extra) not in (None, ()) and not set(owners) & set(chosen):
            yield ValidationIssue(
                (*key, extra), f"this has a meaning only beside `{'` or `'.join(owners)}`", incomplete=True
            )
    if component.image and component.role != "system":
        yield ValidationIssue(
            (*key, "image"), "an image is the root of all builds; call this component `system`"
        )
    elif component.role == "system" and chosen and not component.image:
        yield ValidationIssue((*key, chosen[0]), "the system can only come from an `image`")
    if component.git and not component.rev:
        yield ValidationIssue((*key, "rev"), "`git` needs a commit id, tag or branch here", incomplete=True)
    if component.path and not (os.path.isfile(component.path) or os.path.isdir(component.path)):
        what = "is no file or folder" if os.path.exists(component.path) else "does not exist"
        yield ValidationIssue((*key, "path"), f"{display_path(component.path)} {what}")
    if installed := {"conda", "pypi", "requirements", "host", "image"}.intersection(chosen):
        for setting in ("patches", "build"):
            if getattr(component, setting):
                advice = "make a second component that needs this one"
                yield ValidationIssue(
                    (*key, setting), f"a `{min(installed)}` component is used as it is; {advice}"
                )


def _check_project(name: Name, recipe: RecipeFile) -> Iterator[ValidationIssue]:
    key, component = ("components", name), recipe.components[name]
    is_wheel_build = isinstance(component.build, WheelBuild)
    if component.extras and not (component.editable or is_wheel_build):
        message = "only an editable project or a `wheel` build has extras; a requirement writes NAME[EXTRA]"
        yield ValidationIssue((*key, "extras"), message, incomplete=True)
    if not component.editable:
        return
    if component.path and os.path.isfile(component.path):
        yield ValidationIssue((*key, "editable"), "only a folder can be editable")
    if isinstance(component.build, WheelBuild) and component.build.subdirectory:
        yield ValidationIssue((*key, "build", "subdirectory"), "let `path` name an editable project's folder")
    for setting in ("patches", "updates", "sha256", *(() if is_wheel_build else ("build",))):
        if getattr(component, setting):
            yield ValidationIssue((*key, setting), "an editable project is used where it is, as it is")
    for other in (other for other, user in recipe.components.items() if name in user.needs):
        message = f"no build can see the editable {name}; remove `editable`, or use `run_needs`"
        yield ValidationIssue(("components", other, "needs"), message)


def _check_external(key: KeyPath, external: External) -> Iterator[ValidationIssue]:
    source = external.as_component()
    # A hash may stand alone here, because the declaration has the URLs.
    yield from _check_source(key, source if external.git else attrs.evolve(source, sha256=None))
    for setting in ("strip_prefix", "add_prefix"):
        if getattr(external, setting) and not (external.sha256 or external.git or external.path):
            message = "this has a meaning only for a replacement: give `sha256`, `git` or `path`"
            yield ValidationIssue((*key, setting), message, incomplete=True)


def _check_patches(key: KeyPath, component: Component) -> Iterator[ValidationIssue]:
    uses_bazel = "bazel" in component.build.needs_roles if component.build else component.role == "tensorflow"
    if (component.externals or any(patch.external for patch in component.patches)) and not uses_bazel:
        yield ValidationIssue(key, "only a `bazel` or `tensorflow` build has externals", incomplete=True)
    for index, patch in enumerate(component.patches):
        if bool(patch.path) == bool(patch.urls):
            yield ValidationIssue(
                (*key, "patches", index), "a patch has either `path` or `urls`", incomplete=True
            )
        elif patch.path and not os.path.isfile(patch.path):
            near = suggestion(patch.path.name, glob.glob("*.*", root_dir=patch.path.parent))
            yield ValidationIssue(
                (*key, "patches", index, "path"), f"{display_path(patch.path)} does not exist{near}"
            )


def _check_names(
    key: KeyPath, used: Iterable[Name], recipe: RecipeFile, names: set[str]
) -> Iterator[ValidationIssue]:
    for index, name in enumerate(used):
        if name not in names:
            yield ValidationIssue((*key, index), f"no component '{name}'{suggestion(name, names)}")
        elif (
            name in recipe.components and (role := recipe.components[name].role) in ROLES_OUTSIDE_ENVIRONMENTS
        ):
            yield ValidationIssue(
                (*key, index),
                f"the {role} is no part of any build's $deps or environment",
            )


def _check_build(
    name: Name, recipe: RecipeFile, graph: DependencyGraph[Name], present: set[str | None]
) -> Iterator[ValidationIssue]:
    key, component = ("components", name), recipe.components[name]
    if not (build := component.build):
        return
    is_filled_in = component.role == "tensorflow" and (component.version or not component.source_keys)
    for role in () if is_filled_in and build.kind == "tensorflow" else build.needs_roles:
        if role not in present:
            yield ValidationIssue(
                (*key, "build", "kind"), f"a {build.kind} build needs a `{role}` component; add one"
            )
    for variable, value in build.variables.items():
        if not (seen := {name, *component.needs}).issuperset(deps_named(value)):
            seen.update(graph.runtime_closure(component.needs))
        yield from _check_deps((*key, "build", "variables", variable), value, seen, "in `needs`")


def _check_environment(recipe: RecipeFile) -> Iterator[ValidationIssue]:
    environment = recipe.environment
    for variable, value in environment.variables.items():
        yield from _check_deps(
            ("environment", "variables", variable), value, recipe.components, "a component"
        )
    for variable, values in environment.prepend.items():
        key = ("environment", "prepend", variable)
        yield from _check_deps(key, " ".join(values), recipe.components, "a component")


def _check_deps(key: KeyPath, value: str, known: Iterable[str], expected: str) -> Iterator[ValidationIssue]:
    for name in deps_named(value):
        if name not in known:
            yield ValidationIssue(key, f"$deps/{name}: '{name}' is not {expected}{suggestion(name, known)}")


def _check_tests(recipe: RecipeFile) -> Iterator[ValidationIssue]:
    seen = set()
    for index, test in enumerate(recipe.tests):
        if test.name in seen:
            yield ValidationIssue(("tests", index, "name"), f"an earlier test is called '{test.name}' too")
        seen.add(test.name)
