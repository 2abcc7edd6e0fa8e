"""Operations on what was realized. None of them locks, downloads or builds."""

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
from tfrecipe.recipe.discovery import find_recipe, project_of, word_for
from tfrecipe.reporter import Reporter
from tfrecipe.resolve.ensure_lock import LockMode, ensure_lock
from tfrecipe.sandbox.command import SandboxCommand
from tfrecipe.sources.base import Context
from tfrecipe.store.profile import Profile
from tfrecipe.text import suggestion

if TYPE_CHECKING:
    from tfrecipe.environment.exports import ExportOptions


@attrs.frozen(kw_only=True)
class ActiveEnvironment:
    """A generation, and this process's variables as they are and as they are in it."""

    recipe: Path
    number: int
    home: Path
    profile: Path
    # What keeps it from `gc`.
    token: str
    activation: Activation
    outside: dict[str, str]
    inside: dict[str, str]


def enter(
    recipe: str | None, number: int | None, reporter: Reporter, stay: bool = False, check_host: bool = False
) -> ActiveEnvironment:
    """With `stay`, the generation is kept from `gc` for as long as what this process becomes."""
    require_linux()
    path = find_recipe(recipe)
    with open_context(path, reporter, offline=True) as context:
        generations, number = _generations(path, number, context)
        record_run_inputs(generations, number, context)
        number = chosen_number(generations, number, context)
        activation, outside = generations.get(number).activation, own_variables()
        inside = activation.applied_to(outside)
        if uses_stub(activation.stub, inside):
            reporter.note(f"note: {host_driver.NOTICE}")
        if check_host and (lock := kept_lock(generations.get(number), context.store)):
            from tfrecipe.api.host_warnings import warn_if_host_cannot_run

            warn_if_host_cannot_run(lock, project_of(path), reporter)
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
    """Returns the text of a format that is text, after writing it to `options.output` if that is given."""
    from tfrecipe.environment.exports import ExportContext, write_export

    require_linux()
    path = find_recipe(recipe)
    with open_context(path, reporter) as context:
        generations, number = _generations(path, number, context)
        chosen = chosen_number(generations, number, context)
        subject = ExportContext(
            generation=generations.get(chosen),
            folder=generations.folder(chosen),
            follows=number is None,
            options=options,
            context=context,
        )
        return write_export(kind, subject)


def test(recipe: str | None, number: int | None, reporter: Reporter) -> list[TestResult]:
    require_linux()
    path = find_recipe(recipe)
    with open_context(path, reporter, offline=True) as context:
        generations, number = _generations(path, number, context)
        # Tests that failed kept their environment from becoming current, and it is the one to test again.
        newest = max(generations.numbers(), default=None)
        untried = (
            number is None and newest and generations.hold(newest) and not generations.was_current(newest)
        )
        if newest and untried and generations.get(newest).lock == _lock_now(path, context):
            number = newest
        generation = generations.get(chosen_number(generations, number, context))
        return run_tests(generation, generations.profile, again=True)


def log_of(recipe: str | None, name: str) -> Path:
    log = Path(_attempt(recipe, name)["log"])
    if not log.is_file():
        raise InputError(
            "no-log", f"the build of {name} left no log", "It failed before it began, or the log was removed."
        )
    return log


def failed_job(recipe: str | None, name: str) -> SandboxCommand:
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
    """A user who can make no generation of their own uses another's."""
    own = Generations(Profile(context.store, path))
    if context.store.writable or own.numbers():
        return own, number
    if not (lent := other_users_generations(own.profile, _lock_now(path, context))):
        message = f"nobody has realized {path.stem} in {context.store.home}, where you cannot write"
        raise InputError("not-realized", message, "Ask someone who can, or point TFRECIPE_HOME elsewhere.")
    return lent[0], lent[1] if number is None and lent[1] != lent[0].current() else number


def chosen_number(generations: Generations, number: int | None, context: Context) -> int:
    """That of a usable generation, which is kept from `gc` while the store is open."""
    path, known = generations.profile.recipe, generations.numbers()
    realize = f"Run `tfrecipe realize {shlex.quote(word_for(path))}`."
    chosen = generations.current() if number is None else number
    if chosen is None:
        untested = (
            f" Generation {known[-1]} failed its tests; --generation {known[-1]} uses it." if known else ""
        )
        raise InputError("not-realized", f"{path.stem} has no environment yet", realize + untested)
    if not generations.hold(chosen):
        raise InputError("no-generation", f"{path.stem} has no generation {chosen}; it has {known}")
    generation = generations.get(chosen)
    if not generation.environment.is_dir():
        raise InputError("not-realized", f"the environment of {path.stem} is no longer in the store", realize)
    if number is None and generation.lock != (now := _lock_now(path, context)):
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


def _lock_now(path: Path, context: Context) -> str | None:
    """None if the lock is stale, or if the recipe cannot even be read: its environment still works."""
    try:
        return lock_hash(ensure_lock(load(path), context, LockMode.LOCKED))
    except TfrecipeError:
        return None
