"""Implement `tfrecipe init`, which writes a new recipe or copies a shipped one."""

import filecmp
import os
from collections.abc import Iterator
from pathlib import Path

import attrs

from tfrecipe import versions
from tfrecipe.api.edit.routes import take_route
from tfrecipe.api.edit.template import first_draft, full_recipe, spelt_out_recipe
from tfrecipe.catalog.loader import Catalog
from tfrecipe.catalog.providers import load_providers
from tfrecipe.catalog.rules import Finding, check_rules
from tfrecipe.errors import ConflictError, InputError
from tfrecipe.files import copy_file, temporary_name, walk
from tfrecipe.recipe.discovery import lock_path_of, shipped_recipes
from tfrecipe.recipe.extends import read_extends_chain
from tfrecipe.recipe.loader import load_recipe
from tfrecipe.recipe.stack_spec import Spec, StackSpec
from tfrecipe.reporter import Reporter
from tfrecipe.resolve.roles.resolver import Resolution, resolve
from tfrecipe.schema.types import PARSERS, Name
from tfrecipe.text import display_path, format_list, suggestion
from tfrecipe.user_files import rewrite, rewrite_text

_PROBE_SECONDS = 20


@attrs.frozen(kw_only=True)
class InitResult:
    """Lists the files that `init` wrote, with the versions that it chose and the rules' warnings."""

    recipe: Path
    files: list[Path]
    stack: dict[str, str] = attrs.Factory(dict)
    findings: list[Finding] = attrs.Factory(list)


def init(
    stack_spec: StackSpec,
    name: str | None,
    force: bool,
    catalog: Catalog,
    reporter: Reporter,
    route: str | None = None,
) -> InitResult:
    """Write a recipe with a version chosen for every role.

    If no TensorFlow is named, the newest official wheel that fits is chosen. With `route`, the named
    TensorFlow is the one that the code was written for, and the route decides what is installed.
    """
    if not stack_spec.cards and not stack_spec.capabilities:
        stack_spec = with_this_machine(stack_spec, catalog, reporter)
    if "tensorflow" not in stack_spec.named and stack_spec.prebuilt is None:
        stack_spec = attrs.evolve(stack_spec, prebuilt=True)
    taken = None
    if route:
        taken, stack_spec = take_route(route, stack_spec, catalog)
    # Use a path that does not exist, so that no error message quotes a line of a real file.
    unwritten = temporary_name(Path.cwd() / "recipes" / "new")
    spelt_out = spelt_out_recipe(stack_spec, taken) if taken and taken.components else None
    resolution = resolve(load_recipe(unwritten, spelt_out or first_draft(stack_spec)), catalog)
    stack = {
        role: candidate.label(role) for role, candidate in resolution.chosen.items() if candidate.version
    }
    _require_buildable(resolution)
    path = path_for(name or _name_of(resolution, route))
    text = spelt_out or full_recipe(stack_spec, resolution, taken)
    final = resolve(load_recipe(path, text), catalog)
    if path.exists() and not force:
        raise InputError(
            "exists", f"{display_path(path)} exists already", "Choose another --name, or add --force."
        )
    rewrite_text(path, text)
    findings = check_rules(final.stack, catalog)
    if taken and taken.warning:
        reporter.warn(taken.warning)
    for finding in findings:
        reporter.warn(finding.headline)
    return InitResult(recipe=path, files=[path], stack=stack, findings=findings)


def copy_shipped(shipped: str, name: str | None, force: bool) -> InitResult:
    """Copy a shipped recipe, its lock and the files that they name into the current project.

    Every file keeps its relative path, because locks refer to files by relative path.
    """
    known = shipped_recipes()
    if (source := known.get(shipped.removesuffix(".toml"))) is None:
        raise InputError("no-recipe", f"there is no shipped recipe '{shipped}'{suggestion(shipped, known)}")
    root, path = source.parent.parent, path_for(name or source.stem)
    if path.parent != Path.cwd() / "recipes":
        raise InputError("usage", "a shipped recipe is copied into ./recipes", "Give --name a plain name.")
    copies = {Path.cwd() / file.relative_to(root): file for file in _inputs_of(source)}
    for parent in read_extends_chain(source)[1:]:
        copies |= {Path.cwd() / f.relative_to(root): f for f in (parent.path, lock_path_of(parent.path))}
    copies |= {path: source, lock_path_of(path): lock_path_of(source)}
    copies = {copy: file for copy, file in copies.items() if file.is_file()}
    differing = [
        copy for copy, file in copies.items() if copy.exists() and not filecmp.cmp(copy, file, shallow=False)
    ]
    if differing and not force:
        message = f"these would be overwritten: {format_list(map(display_path, differing))}"
        raise InputError("exists", message, "Nothing was copied. Use an empty folder, or add --force.")
    for copy, file in copies.items():
        if copy in differing:
            rewrite(copy, file.read_bytes())
        elif not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy_file(file, copy)
    return InitResult(recipe=path, files=sorted(copies))


def _inputs_of(source: Path) -> Iterator[Path]:
    for document in read_extends_chain(source):
        for component in load_recipe(document.path).components.values():
            paths = [component.path, component.requirements, *(patch.path for patch in component.patches)]
            for path in filter(None, paths):
                yield from (path / name for name, _ in walk(path, _is_cache)) if path.is_dir() else [path]


def _is_cache(name: str) -> bool:
    return os.path.basename(name) in ("__pycache__", ".git")


def with_this_machine(stack_spec: StackSpec, catalog: Catalog, reporter: Reporter) -> StackSpec:
    """Add this machine's GPUs and driver version to the stack."""
    from tfrecipe.diagnose.host.nvidia import probe_nvidia

    found = probe_nvidia(catalog, _PROBE_SECONDS)
    if not found.cards:
        reporter.warn("no NVIDIA card was found here, so the recipe names none; `set --gpu NAME` adds yours")
        return stack_spec
    cards, capabilities = [], []
    for card in found.cards:
        try:
            known = catalog.card(card.name or "")
        except ValueError:
            known = None
        if known and known.capability == card.capability:
            cards.append(known)
        else:
            capabilities.append(card.capability)
    driver = {"driver": Spec(name="driver", version=found.driver)} if found.driver else {}
    reporter.note(
        f"this machine has {format_list(map(str, found.cards))}"
        + (f" and driver {found.driver}" if driver else "")
    )
    return attrs.evolve(
        stack_spec, named=driver | stack_spec.named, cards=tuple(cards), capabilities=tuple(capabilities)
    )


def _require_buildable(resolution: Resolution) -> None:
    release = resolution.chosen["tensorflow"].version or ""
    if resolution.request.builds_tensorflow and not load_providers().can_build(release):
        message = f"tensorflow {release} cannot be built from source: its build downloads its own toolchains"
        raise ConflictError("not-buildable", message, "Add --prebuilt, or choose a release before 2.18.")


def _name_of(resolution: Resolution, route: str | None) -> str:
    def minor(role: str) -> str:
        return ".".join(map(str, versions.numbers(resolution.chosen[role].version or "")[:2]))

    if route:
        return f"tf{minor('tensorflow')}-{route}"
    cuda = f"-cuda{minor('cuda')}" if "cuda" in resolution.chosen else ""
    return f"tf{minor('tensorflow')}{cuda}{'' if resolution.request.builds_tensorflow else '-prebuilt'}"


def path_for(name: str) -> Path:
    """Return the path of a new recipe, given its name in ./recipes or a path that ends in .toml."""
    if name.endswith(".toml"):
        return Path(name).absolute()
    try:
        return Path.cwd() / "recipes" / f"{PARSERS[Name](name)}.toml"
    except ValueError as error:
        raise InputError("usage", f"--name: {error}", "Or give a path that ends in .toml.") from None
