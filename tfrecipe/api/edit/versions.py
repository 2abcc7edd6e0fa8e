"""The `set` operation: a new version, with the URL and hash that go with it."""

import difflib
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import attrs
from packaging.requirements import Requirement

from tfrecipe import versions
from tfrecipe.api.edit.packages import CONDA, PYPI, component_by_role, package_of, put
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
    path: Path, words: StackSpec, url: str | None, then_lock: bool, reporter: Reporter
) -> EditResult:
    editor = open_editor(path)
    if url and len(words.named) != 1:
        raise InputError("usage", "--url goes with one NAME=VERSION")
    setter = _Setter(editor, catalog_of(project_of(path)), reporter)
    changes = setter.apply(words, url)
    return commit(setter.spelt_out(), changes, then_lock, reporter)


def text_with(path: Path, words: StackSpec) -> str:
    """The recipe as `set` would make it, less the URLs and hashes."""
    setter = _Setter(Editor(path), catalog_of(project_of(path)), None)
    setter.apply(words, None)
    with suppress(ConflictError):
        setter.with_libraries_following()
    return setter.editor.text()


def file_keys(component: Component) -> dict[str, object]:
    """A file from the catalog, as a recipe's keys."""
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
    """With no reporter, nothing is downloaded."""

    def __init__(self, editor: Editor, catalog: Catalog, reporter: Reporter | None) -> None:
        self.editor, self.catalog, self.reporter = editor, catalog, reporter
        # Components that were left to the catalog.
        self.opened: list[str] = []

    def apply(self, words: StackSpec, url: str | None) -> list[str]:
        changes = list(self._set_target(words))
        before = load_edited(self.editor)
        if words.prebuilt is not None:
            changes.append(self._set_origin(before, words.prebuilt))
        for word in words.named.values():
            if word.name not in TARGET_NAMES:
                changes.append(self._set(word, load_edited(self.editor), url))
        return changes

    def _set_target(self, words: StackSpec) -> Iterator[str]:
        target = self.editor.data.get("target")
        new: dict[str, object] = {
            name: words.named[name].version for name in TARGET_NAMES if name in words.named
        }
        if isinstance(target, dict) and target.get("cpu") == "native":
            new.setdefault("cpu", concrete_cpu("native"))
        if words.cards or words.capabilities:
            # Together they are the target, so the one that is not given is emptied.
            inherits = "extends" in self.editor.data
            given = {
                "gpus": [card.name for card in words.cards],
                "compute_capabilities": list(words.capabilities),
            }
            new |= {key: value for key, value in given.items() if value or inherits or key in (target or {})}
        for key, value in new.items():
            self.editor.table("target")[key] = value
            yield f"target.{key} = {value}"

    def _set_origin(self, recipe: Recipe, prebuilt: bool) -> str:
        name = _holder(recipe, "tensorflow")
        old = recipe.components.get(Name(name), Component())
        if bool(old.prebuilt or old.pypi) != prebuilt or not old.role:
            bounds = str(Requirement(old.pypi[0]).specifier) if old.pypi else None
            of_a_build = ("build", "patches", "externals", "needs", "provides", "requires")
            lost = [key for key in ("patches", "externals") if getattr(old, key)]
            lost += ["build settings"] if old.build and old.build != TensorflowBuild() else []
            if prebuilt and lost:
                raise InputError(
                    "usage", f"an official wheel cannot have {name}'s {lost[0]}", "Remove them first."
                )
            keys = {**_NO_SOURCE, **dict.fromkeys(of_a_build), "version": old.version or bounds}
            self.editor.update(name, keys | {"prebuilt": prebuilt if prebuilt or old.prebuilt else None})
            self.opened.append(name)
        return f"{name}: {'the official wheel' if prebuilt else 'from source'}"

    def _set(self, word: Spec, recipe: Recipe, url: str | None) -> str:
        name, version = _holder(recipe, word.name), word.version or ""
        old = recipe.components.get(Name(name))
        is_package = not old or (not old.role and (old.pypi or old.conda))
        if word.name not in roles() and is_package:
            return self._set_package(word, recipe)
        old = old or Component(role=word.name)
        if word.rev:
            self.editor.update(
                name, _NO_SOURCE | {"version": version, "git": old.git or TENSORFLOW_GIT, "rev": word.rev}
            )
            self._mark_as_built(name, old)
        elif url:
            self._set_file(name, word, old, [url])
        elif old.pypi:
            self._set_role_on_pypi(name, version, old)
        elif old.conda or old.host:
            specs = [_with_version(spec, old.version, versions.named_version(version)) for spec in old.conda]
            self.editor.update(name, {"version": version, **({"conda": specs} if specs else {"host": True})})
        elif old.git and old.rev and (rev := _with_version(old.rev, old.version, version)) != old.rev:
            self.editor.update(name, {"version": version, "git": old.git, "rev": rev})
        elif old.role and (not old.urls or self._is_listed(old.role, word)):
            self.editor.update(
                name, _NO_SOURCE | {"version": version or old.version, "for_cuda": word.for_cuda}
            )
            self.opened.append(name)
        else:
            self._set_file(
                name, word, old, [_with_version(url, old.version, version) for url in old.urls], True
            )
        return f"{name}: {old.version or 'unset'} -> {str(word).removeprefix(word.name).removeprefix('=')}"

    def _is_listed(self, role: str, word: Spec) -> bool:
        listed = candidates.find_candidates(role, self.catalog, wanted=word.version)
        return role == "driver" or bool(candidates.matching(listed, role, word.version, word.for_cuda))

    def _set_package(self, word: Spec, recipe: Recipe) -> str:
        near = difflib.get_close_matches(word.name.lower(), roles(), n=1, cutoff=0.85)
        if near and not any(component_by_role(recipe, word.name)):
            message = f"the recipe has no '{word.name}'; did you mean '{near[0]}'?"
            raise InputError("usage", message, "If it is a package, use `tfrecipe add`.")
        kind, spec = next((found[1:] for found in component_by_role(recipe, word.name)), (PYPI, word.name))
        if kind == CONDA:
            return put(self.editor, str(attrs.evolve(word, name=package_of(spec))), CONDA)
        return put(self.editor, requirement_for(spec, word.version or ""), PYPI)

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
        self, name: str, word: Spec, old: Component, urls: list[str], guessed: bool = False
    ) -> None:
        """For a file that the catalog lacks: download it, and trust that first use."""
        if guessed and old.version == word.version and old.sha256:
            return
        if not versions.named_version(word.version or "*") or (guessed and set(urls) <= set(old.urls)):
            message = f"the catalog has no {word}, and its URL cannot be told from {name}'s present source"
            raise InputError("not-in-catalog", message, "Give one version, and its file with --url.")
        try:
            urls = [PARSERS[Url](url) for url in urls if not guessed or url not in old.urls]
        except ValueError as error:
            raise InputError("usage", f"--url: {error}") from None
        keys: dict[str, object] = {
            "version": word.version,
            "for_cuda": word.for_cuda or old.for_cuda,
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
        """With a version alone TensorFlow is built, but a source with no `build` would only be unpacked."""
        if old.role == "tensorflow" and not (old.build or old.prebuilt or old.source_keys):
            self.editor.update(name, {"build": {"kind": "tensorflow"}})

    def spelt_out(self) -> Editor:
        """Write the catalog's URLs and hashes into what was left to it."""
        resolution = self.with_libraries_following() or dry_resolve(self.editor, frozenset(self.opened))
        for name in self.opened:
            asked = resolution.wishes.recipe.components[Name(name)]
            option = resolution.chosen.get(asked.role or "")
            is_range = asked.version and not versions.named_version(asked.version)
            if option and isinstance(option.supply, File) and not is_range:
                self.editor.update(name, file_keys(resolution.filled.recipe.components[Name(name)]))
                self._mark_as_built(name, asked)
        return self.editor

    def with_libraries_following(self) -> Resolution | None:
        """A new CUDA keeps the cuDNN and NCCL releases, where the catalog has their builds for it."""
        recipe, trial, following = load_edited(self.editor), self.editor.fork(), []
        if _holder(recipe, "cuda") not in self.opened:
            return None
        for name, component in recipe.components.items():
            files = self.catalog.files(component.role) if component.role in ("cudnn", "nccl") else ()
            if file := next((f for f in files if f.sha256 == component.sha256 and f.for_cuda), None):
                trial.update(name, _NO_SOURCE | {"version": file.version})
                following.append(name)
        kept = self.editor, self.opened
        self.editor, self.opened = trial, [*self.opened, *following]
        try:
            return dry_resolve(trial, frozenset(self.opened))
        except ConflictError:
            # The files in the recipe may still do. If not, the clash to report is the one that remains.
            with suppress(ConflictError):
                resolution = dry_resolve(kept[0], frozenset(kept[1]))
                self.editor, self.opened = kept
                return resolution
            raise


def _holder(recipe: Recipe, word: str) -> str:
    return next((name for name, component in recipe.components.items() if component.role == word), word)


def _with_version(text: str, old: str | None, new: str | None) -> str:
    named = old and versions.named_version(old)
    new = new and versions.named_version(new)
    return re.sub(rf"(?<![\d.]){re.escape(named)}(?!\d|\.\d)", new, text) if named and new else text


def requirement_for(spec: str, version: str) -> str:
    """A requirement with other bounds. Three numbers name one release, and fewer a series."""
    requirement = Requirement(spec)
    requirement.specifier = versions.specifier(
        f"=={version}" if len(versions.numbers(version)) > 2 else version
    )
    return str(requirement)
