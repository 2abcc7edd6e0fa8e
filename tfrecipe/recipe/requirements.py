"""Reads pip's requirements files, with the files that they include and their options.

The libraries for this format either drop its options or are no longer maintained.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

import attrs
from packaging.requirements import Requirement

from tfrecipe import limits
from tfrecipe.digest import Sha256
from tfrecipe.errors import InputError
from tfrecipe.recipe.extends import absolute_path
from tfrecipe.recipe.pypi_options import PackageIndex, PypiOptions
from tfrecipe.recipe.requirement_line import PathReference, RequirementLine, Requirements, parse_requirement
from tfrecipe.schema.types import PARSERS, IndexLocation, Name, ProjectPattern, PypiSpec
from tfrecipe.stamps import observe
from tfrecipe.text import display_path, read_text, suggestion

_SHORT_OPTIONS = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
    "-C": "--config-settings",
    "-Z": "--always-unzip",
}
_WITH_VALUE = (
    *("--requirement", "--constraint", "--editable", "--hash", "--config-settings"),
    *("--index-url", "--extra-index-url", "--find-links", "--no-binary", "--only-binary"),
)
_FLAGS = ("--no-index", "--pre")
# These ask for what tfrecipe does anyway, or concern pip's own workings.
_WITHOUT_EFFECT = (
    *("--prefer-binary", "--require-hashes", "--trusted-host", "--use-feature", "--use-wheel"),
    *("--always-unzip", "--allow-external", "--allow-all-external", "--allow-unverified"),
)
_AS_COMPONENT = "make the project a component with `sdist` and a `wheel` build, which takes settings"
_REFUSED = {
    "--global-option": _AS_COMPONENT,
    "--install-option": _AS_COMPONENT,
    "--no-deps": "name the unwanted packages in `pypi.exclude`",
}
_PROJECT_FILES = ("pyproject.toml", "setup.py")


class RequirementsReader:
    """Collects the requirements of one component. Each of `problems` begins with its file and line."""

    def __init__(self, project: Path) -> None:
        self.problems: list[str] = []
        self._project = project
        self._lines: list[RequirementLine] = []
        self._constraints: list[RequirementLine] = []
        self._references: list[PathReference] = []
        self._options = PypiOptions()
        self._seen: dict[tuple[str, bool], Path] = {}
        self._including: list[str] = []

    @property
    def requirements(self) -> Requirements:
        """All that has been read."""
        return Requirements(
            lines=tuple(self._lines),
            constraints=tuple(self._constraints),
            files=tuple(dict.fromkeys(self._seen.values())),
            references=tuple(self._references),
        )

    @property
    def options(self) -> PypiOptions:
        """The options that have been read, as a recipe would state them."""
        specs = (_without_extras(line.spec) for line in self._constraints if line.spec)
        return attrs.evolve(self._options, constraints=tuple(specs))

    def read_file(self, path: Path, constraints: bool = False) -> None:
        """Read a file, once. Raise ValueError if it is unreadable or includes itself."""
        if len(self._including) == limits.INCLUDE_DEPTH:
            raise ValueError(f"more than {limits.INCLUDE_DEPTH} files include one another")
        if (real := os.path.realpath(path)) in self._including:
            raise ValueError(f"{display_path(path)} includes itself")
        if (real, constraints) in self._seen:
            return
        self._seen[real, constraints] = path
        try:
            text = read_text(path, "bad-recipe")
        except InputError as error:
            raise ValueError(f"{error.message}. {error.hint}") from error
        self._including.append(real)
        for number, line in logical_lines(text):
            try:
                self.read_line(line, path, number, constraints)
            except ValueError as error:
                self.problems.append(f"{display_path(path)}:{number}: {error}")
        self._including.pop()

    def read_entry(self, text: str, recipe: Path, number: int) -> RequirementLine:
        """Read the entry of a `pypi` list at a recipe's line `number`. Raise ValueError if it is invalid."""
        if re.search(r"(^|\s)--?(?!e|hash|config-settings|C)[A-Za-z]", text):
            raise ValueError("an option belongs in the [pypi] table, or in a `requirements` file")
        count = len(self._lines)
        self.read_line(text, recipe, number, constraint=False)
        if len(self._lines) == count:
            raise ValueError(f"{text!r} is not a requirement")
        return self._lines[-1]

    def read_line(self, text: str, file: Path, number: int, constraint: bool = False) -> None:
        """Read one statement of a file. Raise ValueError if it is invalid."""
        requirement, *written = re.split(r"\s+(?=--?[A-Za-z])", f" {text}")
        options = [_option(option) for option in written]
        editable = [value for option, value in options if option == "--editable"]
        if not (requirements := [*filter(None, [requirement.strip()]), *editable]):
            for option, value in options:
                self._apply(option, value, file, number)
            return
        if len(requirements) > 1:
            raise ValueError("this line has several requirements; give each a line of its own")
        line = parse_requirement(
            requirements[0],
            f"{display_path(file)}:{number}",
            lambda location: self._locate_project(location, file, number),
            bool(editable),
        )
        if constraint and line.source:
            raise ValueError("a constraint cannot name a path or URL; move this line to the requirements")
        for option, value in options:
            if option == "--hash":
                line = attrs.evolve(line, hashes=(*line.hashes, *_sha256_of(value)))
            elif option == "--config-settings":
                line = _with_setting(line, value)
            elif option != "--editable":
                # pip ignores these beside a requirement, but whoever wrote them there meant them.
                self._apply(option, value, file, number)
        (self._constraints if constraint else self._lines).append(line)

    def _apply(self, option: str, value: str, file: Path, number: int) -> None:
        options = self._options
        if option in ("--requirement", "--constraint"):
            if re.match(r"https?://", value):
                raise ValueError("a file on a server cannot be included; save a copy, and name that")
            path = Path(absolute_path(_local_path(value), file.parent))
            self._references.append(PathReference(file, number, value, path))
            self.read_file(path, constraints=option == "--constraint")
        elif option == "--index-url":
            self._options = attrs.evolve(options, index_url=self._index_location(value, file))
        elif option in ("--extra-index-url", "--find-links"):
            location = self._index_location(value, file)
            index = (
                PackageIndex(find_links=location) if option == "--find-links" else PackageIndex(url=location)
            )
            name = Name(
                re.sub(r"[^a-z0-9]+", "-", urlsplit(location).hostname or "").strip("-")[:40] or "local"
            )
            self._options = options.merged_with(PypiOptions(indexes={name: index}))
        elif option == "--no-binary":
            no_binary, only_binary = _moved(value, options.no_binary, options.only_binary)
            self._options = attrs.evolve(options, no_binary=no_binary, only_binary=only_binary)
        elif option == "--only-binary":
            only_binary, no_binary = _moved(value, options.only_binary, options.no_binary)
            self._options = attrs.evolve(options, no_binary=no_binary, only_binary=only_binary)
        elif option == "--no-index":
            self._options = attrs.evolve(options, no_index=True)
        elif option == "--pre":
            self._options = attrs.evolve(options, prereleases=True)
        elif option not in _WITHOUT_EFFECT:
            raise ValueError(f"{option} belongs after a requirement; end the line before it with \\")

    def _index_location(self, value: str, file: Path) -> IndexLocation:
        # The variables in a URL stay as they are, until the index is read.
        if not re.match(r"(?i)https?:", value):
            value = str(next(filter(os.path.exists, places := self._places(value, file)), places[0]))
            if "${" in value:
                raise ValueError("a variable may stand only inside an http or https URL; write the rest out")
        return IndexLocation(PARSERS[IndexLocation](value))

    def _places(self, location: str, file: Path) -> list[Path]:
        """List where a path may lead.

        pip starts from the folder that it is run in. That is usually the file's, but may be the project's, or
        the one above a folder such as requirements/.
        """
        starts = dict.fromkeys((file.parent, self._project, file.parent.parent))
        places = [Path(absolute_path(_local_path(location), start)) for start in starts]
        return places if file.parent != self._project else places[:1]

    def _locate_project(self, location: str, file: Path, number: int) -> Path:
        places = self._places(location, file)
        for place in places:
            for path in (*(place / name for name in _PROJECT_FILES), place):
                # A folder changes with every file that is added to it, which says nothing about the project.
                if not os.path.isdir(path):
                    observe(path)
                if os.path.isfile(path):
                    self._references.append(PathReference(file, number, location, place))
                    return place
        if folder := next(filter(os.path.isdir, places), None):
            raise ValueError(f"{display_path(folder)} has neither pyproject.toml nor setup.py; add one")
        message = f"{display_path(places[0])} does not exist"
        if location.startswith("file:///"):
            message += "; if `pip freeze` wrote this on another machine, write NAME==VERSION in its place"
        raise ValueError(message)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each statement with the number of its first line, without comments and line continuations."""
    first, statement = 0, ""
    for number, physical in enumerate([*text.split("\n"), ""], 1):
        first = first if statement.strip() else number
        statement += re.sub(r"(^|\s)#.*", "", physical).rstrip()
        if statement.endswith("\\"):
            statement = statement[:-1]
            continue
        if statement.strip():
            yield first, statement.strip()
        statement = ""


def _option(text: str) -> tuple[str, str]:
    """Return an option's long name and its value. As in pip, a name may be cut short."""
    found = re.fullmatch(r"(--[\w-]+|-\w)\s*=?\s*(.*)", text, re.DOTALL)
    assert found
    option, value = _SHORT_OPTIONS.get(found[1], found[1]), re.sub(r"""^(["'])(.*)\1$""", r"\2", found[2])
    known = (*_WITH_VALUE, *_FLAGS, *_WITHOUT_EFFECT, *_REFUSED)
    fitting = [option] if option in known else [name for name in known if name.startswith(option)]
    if len(fitting) != 1:
        raise ValueError(f"unknown option {option}{suggestion(option, (*_WITH_VALUE, *_FLAGS))}")
    if (option := fitting[0]) in _REFUSED:
        raise ValueError(f"{option} is not supported; {_REFUSED[option]}")
    if option in _WITH_VALUE and not value:
        raise ValueError(f"{option} needs a value")
    if option in _FLAGS and value:
        raise ValueError(f"{option} takes no value; put {value!r} on a line of its own")
    return option, value


def _local_path(location: str) -> str:
    """Return the path in a `file:` URL, or any other text as it is."""
    if not location.lower().startswith("file:"):
        return location
    return unquote(re.sub(r"(?i)^file:(//(localhost)?)?", "", location)).replace("/${PROJECT_ROOT}", ".")


def _sha256_of(value: str) -> list[Sha256]:
    """Return the hash in the value of --hash. Locks know only sha256, so a longer hash gives nothing."""
    if re.fullmatch(r"(?i)sha(384|512):[0-9a-f]+", value):
        return []
    return [Sha256(PARSERS[Sha256](value))]


def _with_setting(line: RequirementLine, setting: str) -> RequirementLine:
    key, equals, value = setting.partition("=")
    if not line.source or line.source.is_wheel:
        raise ValueError(f"--config-settings needs a source tree; {_AS_COMPONENT}")
    if not equals:
        raise ValueError("--config-settings takes KEY=VALUE")
    return attrs.evolve(line, config_settings={**line.config_settings, key: value.strip("\"'")})


def _moved(
    value: str, chosen: tuple[ProjectPattern, ...], opposite: tuple[ProjectPattern, ...]
) -> tuple[tuple[ProjectPattern, ...], tuple[ProjectPattern, ...]]:
    """Apply a value of --no-binary or --only-binary to its own list and the other's. The later one wins."""
    for word in re.findall(r"[^,\s]+", value):
        if word == ":none:":
            chosen = ()
        elif (pattern := ProjectPattern(PARSERS[ProjectPattern](word))) == "*":
            chosen, opposite = (pattern,), ()
        else:
            chosen, opposite = (*chosen, pattern), tuple(other for other in opposite if other != pattern)
    return chosen, opposite


def _without_extras(spec: PypiSpec) -> PypiSpec:
    requirement = Requirement(spec)
    requirement.extras = set()
    return PypiSpec(str(requirement))
