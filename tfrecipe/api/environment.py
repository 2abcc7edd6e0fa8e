"""Implement the commands that use a realized environment. None of them locks, downloads or builds."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from tfrecipe.api.session import load, open_context
from tfrecipe.api.up_to_date import record_run_inputs
from tfrecipe.build.workspace import saved_command
from tfrecipe.environment import host_driver
from tfrecipe.environment.activation import Activation
from tfrecipe.environment.generations import (
    Generations,
    kept_lock,
    lock_hash,
    other_users_generations,
    token_of,
)
from tfrecipe.environment.test_runner import TestResult, run_tests
from tfrecipe.environment.variables import own_variables, uses_stub
from tfrecipe.errors import InputError, TfrecipeError
from tfrecipe.machine import require_linux
from tfrecipe.recipe.discovery import find_recipe, project_of, recipe_argument
from tfrecipe.reporter import Reporter
from tfrecipe.resolve.ensure_lock import LockMode, ensure_lock
from tfrecipe.sandbox.command import SandboxCommand
from tfrecipe.sources.base import Context
from tfrecipe.sources.folder_selection import record_outputs
from tfrecipe.store.placeholder import require_searchable
from tfrecipe.store.profile import Profile
from tfrecipe.store.shell_leases import hold_for_calling_shell
from tfrecipe.text import suggestion

if TYPE_CHECKING:
    from tfrecipe.environment.exports import ExportOptions


@attrs.frozen(kw_only=True)
class ActiveEnvironment:
    """Holds a generation, and this process's environment variables `outside` and `inside` of it."""

    recipe: Path
    number: int
    home: Path
    profile: Path
    # The GC root that protects the generation.
    token: str
    activation: Activation
    outside: dict[str, str]
    inside: dict[str, str]


def enter(
    recipe: str | None,
    number: int | None,
    reporter: Reporter,
    stay: bool = False,
    check_host: bool = False,
    for_caller: bool = False,
) -> ActiveEnvironment:
    """Select a generation and compute the environment variables that activate it.

    With `stay`, the generation stays protected from `gc` while the program that this process execs runs.
    With `for_caller`, it stays protected while the shell that started this process lives.
    """
    require_linux()
    path = find_recipe(recipe)
    with open_context(path, reporter, offline=True) as context:
        generations, number = _generations(path, number, context)
        record_run_inputs(generations, number, context)
        purpose = str(generations.folder(number))
        number = select_generation(generations, number, context)
        activation, outside = generations.get(number).activation, own_variables()
        inside = activation.applied_to(outside)
        if uses_stub(activation.stub, inside):
            reporter.note(f"note: {host_driver.NOTICE}")
        if check_host and (lock := kept_lock(generations.get(number), context.store)):
            from tfrecipe.api.host_warnings import warn_if_host_cannot_run

            warn_if_host_cannot_run(lock, project_of(path), reporter)
        if for_caller:
            hold_for_calling_shell(context.store.roots, token_of(generations.folder(number)), purpose)
        if stay:
            context.store.roots.hand_over()
        return ActiveEnvironment(
            recipe=path,
            number=number,
            home=context.store.home,
            profile=generations.profile.folder,
            token=token_of(generations.folder(number)),
            activation=activation,
            outside=outside,
            inside=inside,
        )


def export(
    recipe: str | None, number: int | None, kind: str, options: "ExportOptions", reporter: Reporter
) -> str | None:
    """Export a generation in the format `kind`, to `options.output` if that is given.

    Return the text of a text format, and None for any other.
    """
    from tfrecipe.environment.exports import FORMATS, ExportContext, write_export

    require_linux()
    path = find_recipe(recipe)
    with open_context(path, reporter) as context:
        generations, number = _generations(path, number, context)
        chosen = select_generation(generations, number, context)
        export_context = ExportContext(
            generation=generations.get(chosen),
            folder=generations.folder(chosen),
            follows=number is None,
            options=options,
            context=context,
        )
        text = write_export(kind, export_context)
        # A project's own build may well read its list of requirements.
        output = None if kind in ("pylock", "requirements") else options.output
        if output and (lock := kept_lock(export_context.generation, context.store)):
            record_outputs([output / FORMATS[kind].file_name if output.is_dir() else output], lock, context)
        return text


def test(recipe: str | None, number: int | None, reporter: Reporter) -> list[TestResult]:
    """Run a recipe's tests again in one of its generations, and return the results."""
    require_linux()
    path = find_recipe(recipe)
    with open_context(path, reporter, offline=True) as context:
        generations, number = _generations(path, number, context)
        # If the newest generation failed its tests, it never became current, but it is the one to retest.
        newest = max(generations.numbers(), default=None)
        untried = (
            number is None and newest and generations.hold(newest) and not generations.was_current(newest)
        )
        if newest and untried and generations.get(newest).lock == _fresh_lock_hash(path, context):
            number = newest
        generation = generations.get(select_generation(generations, number, context))
        return run_tests(generation, generations.profile, again=True)


def build_log_path(recipe: str | None, name: str) -> Path:
    """Return the path of the log of a component's last build."""
    log = Path(_attempt(recipe, name)["log"])
    if not log.is_file():
        raise InputError(
            "no-log", f"the build of {name} left no log", "It failed before it began, or the log was removed."
        )
    return log


def failed_build_command(recipe: str | None, name: str) -> SandboxCommand:
    """Return the sandbox command of a component's last failed build, for `tfrecipe debug`."""
    require_linux()
    if job := saved_command(Path(_attempt(recipe, name)["workspace"])):
        return job
    raise InputError(
        "no-failed-build", f"no failed build of {name} is kept", "Only the last failure of a build stays."
    )


def _attempt(recipe: str | None, name: str) -> dict[str, str]:
    path = find_recipe(recipe)
    with open_context(path, None) as context:
        profile = Profile(context.store, path)
        if name not in (built := profile.attempted()):
            message = f"no build of '{name}' has run for {path.stem}{suggestion(name, built)}"
            raise InputError("no-log", message, "Only components with a `build` have a log.")
        return profile.attempt(name)


def _generations(path: Path, number: int | None, context: Context) -> tuple[Generations, int | None]:
    """Return the generations to use and the number to select.

    A user who has none and cannot write to the store borrows another user's.
    """
    own = Generations(Profile(context.store, path))
    if context.store.writable or own.numbers():
        return own, number
    if not (borrowed := other_users_generations(own.profile, _fresh_lock_hash(path, context))):
        message = f"nobody has realized {path.stem} in {context.store.home}, where you cannot write"
        raise InputError("not-realized", message, "Ask someone who can, or point TFRECIPE_HOME elsewhere.")
    return borrowed[0], borrowed[1] if number is None and borrowed[1] != borrowed[0].current() else number


def select_generation(generations: Generations, number: int | None, context: Context) -> int:
    """Return the number of a usable generation, by default the current one, and warn if that is stale.

    The generation is protected from `gc` while the store is open.
    """
    path, known = generations.profile.recipe, generations.numbers()
    realize = f"Run `tfrecipe realize {shlex.quote(recipe_argument(path))}`."
    chosen = generations.current() if number is None else number
    if chosen is None:
        untested = (
            f" Generation {known[-1]} failed its tests; --generation {known[-1]} uses it." if known else ""
        )
        raise InputError("not-realized", f"{path.stem} has no environment yet", realize + untested)
    if not generations.hold(chosen):
        raise InputError("no-generation", f"{path.stem} has no generation {chosen}; it has {known}")
    generation = generations.get(chosen)
    require_searchable(generation.environment)
    if not generation.environment.is_dir():
        raise InputError("not-realized", f"the environment of {path.stem} is no longer in the store", realize)
    if number is None and generation.lock != (now := _fresh_lock_hash(path, context)):
        if any(
            later > chosen and generations.get(later).lock == now
            for later in filter(generations.was_current, known)
        ):
            context.reporter.warn(f"{path.stem} was rolled back to generation {chosen}; its recipe is newer")
        else:
            context.reporter.warn(
                f"this environment is stale: {path.stem} has changed since it was realized. {realize}"
            )
    return chosen


def _fresh_lock_hash(path: Path, context: Context) -> str | None:
    """Return the hash of the recipe's lock, or None if the lock is stale or the recipe is unreadable.

    Neither is an error here, because the environment still works.
    """
    try:
        # What locking has to say of the sources was said by `realize`.
        quiet = attrs.evolve(context, reporter=Reporter())
        return lock_hash(ensure_lock(load(path), quiet, LockMode.LOCKED))
    except TfrecipeError:
        return None
