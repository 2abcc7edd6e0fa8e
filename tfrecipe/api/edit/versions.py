"""Implement `tfrecipe set`, which changes a version together with its URL and hash."""

import difflib
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import attrs
from packaging.requirements import Requirement

from tfrecipe import versions
from tfrecipe.api.edit.packages import CONDA, PYPI, find_requirements, package_of, put
from tfrecipe.api.edit.transaction import EditResult, commit, dry_resolve, load_edited, open_editor
from tfrecipe.api.session import open_context
from tfrecipe.catalog.loader import Catalog, catalog_of
from tfrecipe.catalog.model import File
from tfrecipe.catalog.roles import roles
from tfrecipe.errors import ConflictError, InputError
from tfrecipe.lockfile.builds import TensorflowBuild
from tfrecipe.recipe.discovery import project_of
from tfrecipe.recipe.editor import Editor
from tfrecipe.recipe.model import SOURCE_PARTS, Component, Recipe
from tfrecipe.recipe.stack_spec import TARGET_NAMES, Spec, StackSpec, concrete_cpu
from tfrecipe.reporter import Reporter
from tfrecipe.resolve.roles import candidates
from tfrecipe.resolve.roles.resolver import Resolution
from tfrecipe.schema.types import PARSERS, Name, Url
from tfrecipe.sources.download import fetch_and_trust
from tfrecipe.sources.url import filename_of

TENSORFLOW_GIT = "https://github.com/tensorflow/tensorflow"
_NO_SOURCE = dict.fromkeys(("for_cuda", *SOURCE_PARTS))


def set_versions(
    path: Path, stack_spec: StackSpec, url: str | None, then_lock: bool, reporter: Reporter
) -> EditResult:
    """Change the versions and the target of a recipe.

    `url` gives the file of a version that the catalog lacks.
    """
    editor = open_editor(path)
    if url and len(stack_spec.named) != 1:
        raise InputError("usage", "--url goes with one NAME=VERSION")
    setter = _Setter(editor, catalog_of(project_of(path)), reporter)
    changes = setter.apply(stack_spec, url)
    return commit(setter.write_catalog_pins(), changes, then_lock, reporter)


def text_with(path: Path, stack_spec: StackSpec) -> str:
    """Return the recipe's text as `set` would write it, but without new hashes or the catalog's URLs."""
    setter = _Setter(Editor(path), catalog_of(project_of(path)), None)
    setter.apply(stack_spec, None)
    with suppress(ConflictError):
        setter.match_libraries_to_cuda()
    return setter.editor.text()


def file_keys(component: Component) -> dict[str, object]:
    """Return the recipe keys that pin a component's file from the catalog."""
    updates = [{"urls": list(update.urls), "sha256": update.sha256} for update in component.updates]
    return {
        "version": component.version,
        "for_cuda": component.for_cuda,
        "urls": list(component.urls),
        "sha256": component.sha256,
        "size": component.size,
        "manual": component.manual,
        "updates": updates or None,
    }


class _Setter:
    """Applies a stack's versions to a recipe in an editor. Without a reporter, it downloads nothing."""

    def __init__(self, editor: Editor, catalog: Catalog, reporter: Reporter | None) -> None:
        self.editor, self.catalog, self.reporter = editor, catalog, reporter
        # The components whose source was removed, so that the catalog supplies a new one.
        self.left_to_catalog: list[str] = []

    def apply(self, stack_spec: StackSpec, url: str | None) -> list[str]:
        changes = list(self._set_target(stack_spec))
        before = load_edited(self.editor)
        if stack_spec.prebuilt is not None:
            changes.append(self._set_origin(before, stack_spec.prebuilt))
        for wanted in stack_spec.named.values():
            if wanted.name not in TARGET_NAMES:
                changes.append(self._set(wanted, load_edited(self.editor), url))
        return changes

    def _set_target(self, stack_spec: StackSpec) -> Iterator[str]:
        target = self.editor.data.get("target")
        new: dict[str, object] = {
            name: stack_spec.named[name].version for name in TARGET_NAMES if name in stack_spec.named
        }
        if isinstance(target, dict) and target.get("cpu") == "native":
            new.setdefault("cpu", concrete_cpu("native"))
        if stack_spec.cards or stack_spec.capabilities:
            # `gpus` and `compute_capabilities` together define the target, so empty the key not given.
            inherits = "extends" in self.editor.data
            given = {
                "gpus": [card.name for card in stack_spec.cards],
                "compute_capabilities": list(stack_spec.capabilities),
            }
            new |= {key: value for key, value in given.items() if value or inherits or key in (target or {})}
        for key, value in new.items():
            self.editor.table("target")[key] = value
            yield f"target.{key} = {value}"

    def _set_origin(self, recipe: Recipe, prebuilt: bool) -> str:
        name = _component_for_role(recipe, "tensorflow")
        old = recipe.components.get(Name(name), Component())
        if bool(old.prebuilt or old.pypi) != prebuilt or not old.role:
            bounds = str(Requirement(old.pypi[0]).specifier) if old.pypi else None
            build_keys = ("build", "patches", "externals", "needs", "provides", "requires")
            lost = [key for key in ("patches", "externals") if getattr(old, key)]
            lost += ["build settings"] if old.build and old.build != TensorflowBuild() else []
            if prebuilt and lost:
                raise InputError(
                    "usage", f"an official wheel cannot have {name}'s {lost[0]}", "Remove them first."
                )
            keys = {**_NO_SOURCE, **dict.fromkeys(build_keys), "version": old.version or bounds}
            self.editor.update(name, keys | {"prebuilt": prebuilt if prebuilt or old.prebuilt else None})
            self.left_to_catalog.append(name)
        return f"{name}: {'the official wheel' if prebuilt else 'from source'}"

    def _set(self, wanted: Spec, recipe: Recipe, url: str | None) -> str:
        name, version = _component_for_role(recipe, wanted.name), wanted.version or ""
        old = recipe.components.get(Name(name))
        is_package = not old or (not old.role and (old.pypi or old.conda))
        if wanted.name not in roles() and is_package:
            return self._set_package(wanted, recipe)
        old = old or Component(role=wanted.name)
        if wanted.rev:
            self.editor.update(
                name, _NO_SOURCE | {"version": version, "git": old.git or TENSORFLOW_GIT, "rev": wanted.rev}
            )
            self._mark_as_built(name, old)
        elif url:
            self._set_file(name, wanted, old, [url])
        elif old.pypi:
            self._set_role_on_pypi(name, version, old)
        elif old.conda or old.host:
            specs = [_with_version(spec, old.version, versions.named_version(version)) for spec in old.conda]
            self.editor.update(name, {"version": version, **({"conda": specs} if specs else {"host": True})})
        elif old.git and old.rev and (rev := _with_version(old.rev, old.version, version)) != old.rev:
            self.editor.update(name, {"version": version, "git": old.git, "rev": rev})
        elif old.role and (not old.urls or self._is_listed(old.role, wanted)):
            self.editor.update(
                name, _NO_SOURCE | {"version": version or old.version, "for_cuda": wanted.for_cuda}
            )
            self.left_to_catalog.append(name)
        else:
            self._set_file(
                name, wanted, old, [_with_version(url, old.version, version) for url in old.urls], True
            )
        return (
            f"{name}: {old.version or 'unset'} -> {str(wanted).removeprefix(wanted.name).removeprefix('=')}"
        )

    def _is_listed(self, role: str, wanted: Spec) -> bool:
        listed = candidates.find_candidates(role, self.catalog, wanted=wanted.version)
        return role == "driver" or bool(candidates.matching(listed, role, wanted.version, wanted.for_cuda))

    def _set_package(self, wanted: Spec, recipe: Recipe) -> str:
        near = difflib.get_close_matches(wanted.name.lower(), roles(), n=1, cutoff=0.85)
        if near and not any(find_requirements(recipe, wanted.name)):
            message = f"the recipe has no '{wanted.name}'; did you mean '{near[0]}'?"
            raise InputError("usage", message, "If it is a package, use `tfrecipe add`.")
        kind, spec = next(
            (found[1:] for found in find_requirements(recipe, wanted.name)), (PYPI, wanted.name)
        )
        if kind == CONDA:
            return put(self.editor, str(attrs.evolve(wanted, name=package_of(spec))), CONDA)
        return put(self.editor, requirement_for(spec, wanted.version or ""), PYPI)

    def _set_role_on_pypi(self, name: str, version: str, old: Component) -> None:
        own = [spec for spec in old.pypi if old.role in package_of(spec).split("-")]
        if not own:
            raise InputError(
                "usage", f"none of {name}'s requirements is named after it", "Set the package itself."
            )
        put(self.editor, requirement_for(own[0], version), PYPI, name)
        if old.version:
            self.editor.update(name, {"version": version})

    def _set_file(
        self, name: str, wanted: Spec, old: Component, urls: list[str], guessed: bool = False
    ) -> None:
        """Pin a file that the catalog lacks, by downloading it and trusting its hash on first use."""
        if guessed and old.version == wanted.version and old.sha256:
            return
        if not versions.named_version(wanted.version or "*") or (guessed and set(urls) <= set(old.urls)):
            message = f"the catalog has no {wanted}, and its URL cannot be told from {name}'s present source"
            raise InputError("not-in-catalog", message, "Give one version, and its file with --url.")
        try:
            urls = [PARSERS[Url](url) for url in urls if not guessed or url not in old.urls]
        except ValueError as error:
            raise InputError("usage", f"--url: {error}") from None
        keys: dict[str, object] = {
            "version": wanted.version,
            "for_cuda": wanted.for_cuda or old.for_cuda,
            "unpack": old.unpack,
            "urls": urls,
        }
        if self.reporter:
            with open_context(self.editor.path, self.reporter) as context:
                file = fetch_and_trust(filename_of(urls[0]), urls, context)
            self.reporter.warn(f"trusted {filename_of(urls[0])} on first use: sha256 {file.name}")
            keys |= {"sha256": file.name, "size": file.stat().st_size if old.size else None}
        self.editor.update(name, _NO_SOURCE | keys)
        self._mark_as_built(name, old)

    def _mark_as_built(self, name: str, old: Component) -> None:
        """Add a `build` to a TensorFlow that had only a version.

        A version alone implies a build, but a source without `build` would only be unpacked.
        """
        if old.role == "tensorflow" and not (old.build or old.prebuilt or old.source_keys):
            self.editor.update(name, {"build": {"kind": "tensorflow"}})

    def write_catalog_pins(self) -> Editor:
        """Write the catalog's URLs and hashes into the components whose source was removed."""
        resolution = self.match_libraries_to_cuda() or dry_resolve(
            self.editor, frozenset(self.left_to_catalog)
        )
        for name in self.left_to_catalog:
            asked = resolution.request.recipe.components[Name(name)]
            candidate = resolution.chosen.get(asked.role or "")
            is_range = asked.version and not versions.named_version(asked.version)
            if candidate and isinstance(candidate.provider, File) and not is_range:
                self.editor.update(name, file_keys(resolution.expanded.recipe.components[Name(name)]))
                self._mark_as_built(name, asked)
        return self.editor

    def match_libraries_to_cuda(self) -> Resolution | None:
        """After a change of CUDA, switch cuDNN and NCCL to the same releases' builds for the new CUDA.

        Return None if CUDA was not left to the catalog.
        """
        recipe, trial, following = load_edited(self.editor), self.editor.fork(), []
        if _component_for_role(recipe, "cuda") not in self.left_to_catalog:
            return None
        for name, component in recipe.components.items():
            files = self.catalog.files(component.role) if component.role in ("cudnn", "nccl") else ()
            if file := next((f for f in files if f.sha256 == component.sha256 and f.for_cuda), None):
                trial.update(name, _NO_SOURCE | {"version": file.version})
                following.append(name)
        kept = self.editor, self.left_to_catalog
        self.editor, self.left_to_catalog = trial, [*self.left_to_catalog, *following]
        try:
            return dry_resolve(trial, frozenset(self.left_to_catalog))
        except ConflictError:
            # The recipe's present files may still fit. If not, report the conflict left after the switch.
            with suppress(ConflictError):
                resolution = dry_resolve(kept[0], frozenset(kept[1]))
                self.editor, self.left_to_catalog = kept
                return resolution
            raise


def _component_for_role(recipe: Recipe, role: str) -> str:
    """Return the name of the component that has this role, or the role itself if there is none."""
    return next((name for name, component in recipe.components.items() if component.role == role), role)


def _with_version(text: str, old: str | None, new: str | None) -> str:
    named = old and versions.named_version(old)
    new = new and versions.named_version(new)
    return re.sub(rf"(?<![\d.]){re.escape(named)}(?!\d|\.\d)", new, text) if named and new else text


def requirement_for(spec: str, version: str) -> str:
    """Return a requirement with its version bounds replaced.

    Three numbers name a single release, and fewer name a series.
    """
    requirement = Requirement(spec)
    requirement.specifier = versions.specifier(
        f"=={version}" if len(versions.numbers(version)) > 2 else version
    )
    return str(requirement)
