"""Parses a stack from the command line: `name=version` arguments, cards and flags."""

import re
from collections.abc import Iterable

import attrs
from packaging.utils import canonicalize_name

from tfrecipe import versions
from tfrecipe.catalog.gpus import Card
from tfrecipe.catalog.loader import Catalog
from tfrecipe.catalog.roles import roles
from tfrecipe.catalog.version_ranges import is_span
from tfrecipe.errors import InputError
from tfrecipe.schema.types import PARSERS, Capability, Name, WantedVersion

TARGET_NAMES = ("glibc", "cpu")
_WORD = re.compile(r"([A-Za-z0-9][\w.+-]*?)\s*(=(?!=)|(?=[<>=!~]))(.*)")
_EXAMPLE = "Write it as cuda=9.1, cudnn=7.1.3+cuda9.1 or 'bazel>=0.10,<0.13'."


@attrs.frozen(kw_only=True)
class Spec:
    """Holds one `name=version` argument.

    `rev` is set if the argument named a commit of TensorFlow that the catalog knows.
    """

    name: str
    version: str | None
    for_cuda: str | None = None
    rev: str | None = None

    def __str__(self) -> str:
        value = self.rev or (self.version or "") + (f"+cuda{self.for_cuda}" if self.for_cuda else "")
        return f"{self.name}{'' if value[:1] in '<>=!~' else '='}{value}"


@attrs.frozen(kw_only=True)
class StackSpec:
    """Holds a whole stack as the command line gives it.

    `prebuilt` is None if unstated. `project` is the official wheel's PyPI project, if one was named.
    """

    named: dict[str, Spec] = attrs.Factory(dict)
    cards: tuple[Card, ...] = ()
    capabilities: tuple[str, ...] = ()
    prebuilt: bool | None = None
    project: str | None = None

    def __bool__(self) -> bool:
        return self != StackSpec()


def is_spec(text: str) -> bool:
    """Return whether an argument is a spec such as `cuda=9.1`, and not a recipe's name or path."""
    return bool(_WORD.fullmatch(text)) and not text.endswith(".toml")


def parse_stack_spec(
    texts: Iterable[str], gpus: Iterable[str], compute: Iterable[str], prebuilt: bool | None, catalog: Catalog
) -> StackSpec:
    """Parse specs, card names and compute capabilities into a `StackSpec`. Raise `InputError` if invalid."""
    named: dict[str, Spec] = {}
    project = None
    for text in texts:
        word = _word(text, catalog)
        if canonicalize_name(word.name) in ("tensorflow-gpu", "tensorflow-cpu"):
            project, prebuilt = str(canonicalize_name(word.name)), True
            word = attrs.evolve(word, name="tensorflow")
        if named.setdefault(word.name, word) != word:
            raise InputError(
                "usage", f"{word.name} is given twice: {named[word.name]} and {word}", "Keep one."
            )
    try:
        cards = tuple(dict.fromkeys(catalog.card(name) for name in gpus))
    except ValueError as error:
        message = str(error).replace("`compute_capabilities`", "--compute")
        raise InputError("no-card", message, "Give the card's whole name, or --compute as 6.1.") from None
    capabilities = typed_capabilities(compute)
    return StackSpec(named=named, cards=cards, capabilities=capabilities, prebuilt=prebuilt, project=project)


def concrete_cpu(name: str) -> str:
    """Replace "native" with this machine's x86-64 level, and return any other CPU name unchanged."""
    if name != "native":
        return name
    from archspec.cpu import host

    return str(host().generic.name).replace("_", "-")


def _word(text: str, catalog: Catalog) -> Spec:
    if not (found := _WORD.fullmatch(text.strip())) or not found[3].strip():
        raise InputError("usage", f"'{text}' is not a name with a version", _EXAMPLE)
    name = found[1].lower() if found[1].lower() in (*roles(), *TARGET_NAMES) else found[1]
    name = "tensorflow" if name.lower() == "tf" else name
    try:
        if name == "cpu":
            return Spec(name=name, version=concrete_cpu(PARSERS[Name](found[3])))
        if name == "tensorflow" and (commit := catalog.commit(found[3])):
            return Spec(name=name, version=commit.version, rev=commit.revs[0])
        version, _, for_cuda = PARSERS[WantedVersion](found[3]).partition("+cuda")
        if version:
            versions.specifier(version)
        # A commit id can begin with digits, but is no version.
        if not is_span(version) or not re.fullmatch(r"(\d+(\.\d+)*)?", for_cuda):
            raise ValueError
    except ValueError:
        raise InputError("usage", f"{name}: '{found[3]}' is not a version or a range", _EXAMPLE) from None
    return Spec(name=name, version=version or None, for_cuda=for_cuda or None)


def typed_capabilities(texts: Iterable[str]) -> tuple[str, ...]:
    """Parse the values of --compute into sorted, distinct capabilities such as "6.1"."""
    try:
        found = {PARSERS[Capability](part) for text in texts for part in re.split(r"[,;\s]+", text) if part}
    except ValueError as error:
        raise InputError("usage", f"--compute: {error}", "Write it as --compute 3.7,6.1.") from None
    return tuple(sorted(found, key=versions.numbers))
