"""Defines a recipe's `[pypi]` table: where Python packages come from, and which of them may be chosen."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import reduce

import attrs
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tfrecipe.schema.document import KeyPath, ValidationIssue
from tfrecipe.schema.types import IndexLocation, Name, ProjectPattern, PypiSpec


@attrs.frozen(kw_only=True)
class PackageIndex:
    """Names a further source of Python packages: a simple index, or a flat page or folder of files."""

    # pip's --extra-index-url and --find-links. A valid entry has exactly one of them.
    url: IndexLocation | None = None
    find_links: IndexLocation | None = None
    # The projects that are bound to this index, and are looked for nowhere else.
    packages: tuple[ProjectPattern, ...] = ()
    # Whether only those projects are taken from it.
    explicit: bool = False
    # Whether later indexes may supply other versions of a project that this one has.
    fall_through: bool = False

    @property
    def location(self) -> str:
        """The URL or absolute path of the index, whichever kind it is."""
        return self.url or self.find_links or ""


@attrs.frozen(kw_only=True)
class PypiOptions:
    """Holds the options of a PyPI solve, which pip takes from its command line or a requirements file."""

    # These are searched in order, before the default index.
    indexes: dict[Name, PackageIndex] = attrs.Factory(dict)
    # pip's --index-url, which replaces the default index, and --no-index, which leaves only find-links.
    index_url: IndexLocation | None = None
    no_index: bool = False
    constraints: tuple[PypiSpec, ...] = ()
    overrides: tuple[PypiSpec, ...] = ()
    exclude: tuple[ProjectPattern, ...] = ()
    prereleases: bool = False
    # The pattern "*", which pip spells ":all:", stands for every project.
    no_binary: tuple[ProjectPattern, ...] = ()
    only_binary: tuple[ProjectPattern, ...] = ()

    def merged_with(self, other: "PypiOptions") -> "PypiOptions":
        """Combine two sets of options. Lists add up, and where the two disagree, this one wins."""
        indexes = dict(self.indexes)
        for name, index in other.indexes.items():
            if index.location.rstrip("/") not in {known.location.rstrip("/") for known in indexes.values()}:
                free = name
                while free in indexes:
                    free = Name(f"{free}+")
                indexes[free] = index
        return PypiOptions(
            indexes=indexes,
            index_url=self.index_url or other.index_url,
            no_index=self.no_index or other.no_index,
            constraints=self.constraints + other.constraints,
            overrides=self.overrides + other.overrides,
            exclude=self.exclude + other.exclude,
            prereleases=self.prereleases or other.prereleases,
            no_binary=self.no_binary + other.no_binary,
            only_binary=self.only_binary + other.only_binary,
        )

    def applied_to(self, spec: PypiSpec) -> Requirement:
        """Return a requirement with the bounds that the overrides and constraints give it on every Python."""
        requirement = Requirement(spec)

        def bounds(specs: tuple[PypiSpec, ...]) -> list[SpecifierSet]:
            general = (other for other in map(Requirement, specs) if not other.marker)
            return [
                r.specifier
                for r in general
                if canonicalize_name(r.name) == canonicalize_name(requirement.name)
            ]

        every = [*(bounds(self.overrides) or [requirement.specifier]), *bounds(self.constraints)]
        requirement.specifier = reduce(SpecifierSet.__and__, every)
        return requirement

    def for_build_tools(self) -> "PypiOptions":
        """Return the options that also hold for what builds a package: where to look, and `only_binary`."""
        return PypiOptions(
            indexes=self.indexes,
            index_url=self.index_url,
            no_index=self.no_index,
            only_binary=self.only_binary,
        )


def closest_match(project: str, patterns: Iterable[str]) -> int:
    """Return how many characters of a project's name the best of some patterns spells out, or -1."""
    spelt = (len(p.replace("*", "")) + ("*" not in p) for p in patterns if fnmatchcase(project, p))
    return max(spelt, default=-1)


def check_pypi_options(key: KeyPath, options: PypiOptions) -> Iterator[ValidationIssue]:
    """Yield the validation issues of one table of options."""
    bound: dict[str, str] = {}
    for name, index in options.indexes.items():
        place = (*key, "indexes", name)
        if bool(index.url) == bool(index.find_links):
            yield ValidationIssue(place, "an index has either `url` or `find_links`", incomplete=True)
        if index.explicit and not index.packages:
            message = "an explicit index supplies only its `packages`; list them"
            yield ValidationIssue((*place, "explicit"), message, incomplete=True)
        for project in index.packages:
            if bound.setdefault(project, name) != name:
                message = f"{project} is already bound to the index '{bound[project]}'"
                yield ValidationIssue((*place, "packages"), message)
    for project in sorted({*options.no_binary} & {*options.only_binary}):
        yield ValidationIssue((*key, "only_binary"), f"{project} is in `no_binary` too; keep one of them")
