"""Converts conda's spelling of a package and its versions to a dependency."""

import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from tfrecipe.adoption.declaration import Declaration, Dependency
from tfrecipe.recipe.channels import split_channel

_FILE_URL = re.compile(r"\w+://\S+/([^/]+)-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)(?:#\S+)?")


def add(declaration: Declaration, text: str, where: str) -> None:
    """Add a conda spec or a package's URL, less its build string, or record why it cannot be used."""
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    found = _FILE_URL.fullmatch(text)
    channel, spec = split_channel("=".join(found.groups()) if found else text)
    try:
        match = MatchSpec(spec)
    except InvalidMatchSpecError as error:
        declaration.decisions.add("omitted", text, f"this is not a conda spec: {error}", where)
        return
    name, version = match.name.normalized, match.version or "*"
    try:
        bounds = "" if version == "*" else str(SpecifierSet(version))
    except InvalidSpecifier:
        try:
            bounds = str(SpecifierSet(f"=={version}"))
        except InvalidSpecifier:
            bounds = ""
            if not match.build:
                declaration.decisions.add("changed", text, "its version has no form in PEP 440", where)
    # `conda list` shows what pip installed with this build string.
    from_pip = match.build == "pypi_0"
    if match.build and not from_pip:
        reason = "each belongs to one channel and platform"
        declaration.decisions.add("omitted", "the build strings", reason, declaration.file)
    name = canonicalize_name(name) if from_pip else name
    declaration.dependencies.append(
        Dependency(name=name, bounds=bounds, conda=not from_pip, channel=channel, where=where)
    )
