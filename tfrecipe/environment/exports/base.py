"""Define what every export format receives."""

import re
import shlex
from functools import cached_property
from pathlib import Path

import attrs

from tfrecipe.environment.activation import Activation
from tfrecipe.environment.generations import EXPORTED, Generation, kept_lock
from tfrecipe.errors import InputError
from tfrecipe.lockfile.model import Lock, Node
from tfrecipe.recipe.discovery import recipe_argument
from tfrecipe.sources.base import Context
from tfrecipe.store.spares import NO_ROOM
from tfrecipe.store.store import Entry


@attrs.frozen(kw_only=True)
class ExportOptions:
    """Holds the values of `export`'s `--output`, `--group` and `--base`."""

    output: Path | None = None
    group: str | None = None
    base: Path | None = None


@attrs.frozen(kw_only=True, slots=False)
class ExportContext:
    """Gives an export format the generation to export, with its lock and its entries."""

    generation: Generation
    # The generation's own folder.
    folder: Path
    # Whether the export is to lead to whichever generation is current.
    follows: bool
    options: ExportOptions
    context: Context

    @property
    def name(self) -> str:
        """Return the recipe's file name without its suffix."""
        return self.context.recipe_file.stem

    @property
    def heading(self) -> str:
        """Return the export's opening comment.

        Odd characters are replaced, as a line break would end the comment.
        """
        return f"Written by `tfrecipe export` for {re.sub(r'[^A-Za-z0-9 ._+-]', '?', self.name)}."

    @cached_property
    def lock(self) -> Lock:
        """Read the lock that the generation was made from. Raise `InputError` if the store lacks it."""
        if lock := kept_lock(self.generation, self.context.store):
            return lock
        hint = f"Run `tfrecipe realize {shlex.quote(recipe_argument(self.context.recipe_file))}`."
        raise InputError("not-realized", f"the store lacks the lock that {self.name} was made from", hint)

    @property
    def nodes(self) -> dict[str, Node]:
        """Return the locked components that the environment contains, by name."""
        return {name: self.lock.components[name] for name in self.lock.environment.components}

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """Return the store entry of each component in the environment, by name."""
        store = self.context.store
        record = Entry.at(self.generation.environment.parent).record
        return {name: store.entry(key, name) for name, (key, _) in record["inputs"]["environment"].items()}

    @cached_property
    def projects(self) -> dict[str, Path]:
        """Return the folder of each editable project in the environment, by its component's name."""
        record = Entry.at(self.generation.environment.parent).record
        return {name: Path(folder) for name, folder in record["inputs"].get("editable", {}).items()}

    def lasting_folder(self) -> Path:
        """Return the generation's path for an export to name, and mark it as exported for `gc`."""
        self.mark(self.folder.parent if self.follows else self.folder)
        return self.folder.with_name("current") if self.follows else self.folder

    def mark(self, folder: Path) -> None:
        """Tell `gc` that an export refers to a generation's or a profile's folder."""
        try:
            # The mark keeps the time of the first export.
            (folder / EXPORTED).touch(exist_ok=False)
        except OSError as error:
            # A user who may only read the store must still be able to export.
            if error.errno in NO_ROOM:
                raise

    def activation(self) -> Activation:
        """Return the activation, with its paths leading through `lasting_folder`."""
        return self.generation.activation.moved(self.generation.environment, self.lasting_folder() / "env")

    def python(self) -> Path:
        """Return the interpreter's path below `lasting_folder`. Raise `InputError` if there is no Python."""
        python = self.lock.python
        if not python or python.component not in self.nodes:
            raise InputError(
                "no-python", f"the environment of {self.name} has no Python", "Add one to the recipe."
            )
        environment = self.generation.environment
        folders = (Path(folder) for folder in self.generation.activation.prepend["PATH"])
        # The recipe may have put folders of its own first.
        own = (
            folder
            for folder in folders
            if folder.is_relative_to(environment) and "deps" not in folder.relative_to(environment).parts
        )
        folder = next(folder for folder in own if (folder / "python").exists())
        return self.lasting_folder() / "env" / folder.relative_to(environment) / "python"
