"""Finds the versions of TensorFlow, Keras and Python that a README names."""

import re

from tfrecipe.adoption.declaration import Dependency
from tfrecipe.adoption.repository import Repository

_MENTION = re.compile(
    r"\b(?P<name>tensorflow|tf|python|keras)(?:[-_]gpu)?(?:\]\([^)\s]*\))?(?:[\s:*`(_|-]|version|from)*"
    r"(?P<operator>[>=~]=|[<>=≥])?\s*[vr]?(?P<major>\d)\.(?P<minor>\d{1,2}|x)(?:\.\w+)?(?!\d)[`*]*"
    r"(?:\s*(?:-|to|\u2013)\s*(?P<last>\d\.\d+)"
    r"|(?P<later>\+|,? \(?(?:or|and) (?:newer|later|higher|above|greater|up)))?",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"\bnot\b|n't\b|\bincompatible\b|\bunsupported\b", re.IGNORECASE)


def versions_in_readme(repository: Repository) -> list[Dependency]:
    """List each mention as bounds, in the order written. A sentence that denies something is passed over."""
    found = []
    for file in repository.files:
        if re.fullmatch(r"readme(\.\w+)?", file, re.IGNORECASE):
            for number, line in enumerate(repository.text(file).split("\n"), 1):
                for sentence in re.split(r"(?<=[.!;])\s", line):
                    mentions = () if _DENIAL.search(sentence) else _MENTION.finditer(sentence)
                    found += [_dependency(mention, f"{file}:{number}") for mention in mentions]
    return found


def _dependency(mention: re.Match[str], where: str) -> Dependency:
    name = mention["name"].lower().replace("tf", "tensorflow")
    version = f"{mention['major']}.{mention['minor']}"
    # People say "TensorFlow 2.0" for every 2.x.
    if mention["minor"].lower() == "x" or (version == "2.0" and not mention["operator"]):
        version = mention["major"]
    if mention["last"]:
        major, minor = mention["last"].split(".")
        bounds = f">={version},<{major}.{int(minor) + 1}"
    elif mention["later"] or mention["operator"] in (">", ">=", "≥"):
        bounds = f">={version}"
    else:
        bounds = f"<{version}" if mention["operator"] == "<" else f"=={version}.*"
    return Dependency(name=name, bounds=bounds, inferred=True, where=where)
