"""Finds NVIDIA's cards and their compute capabilities, by name as people type it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

import attrs

from tfrecipe.catalog import read_data
from tfrecipe.text import format_list, suggestion

# What drivers and shops add to a name, though it says nothing of the capability.
_NOISE = re.compile(
    r"nvidia|\b\d+ ?gb?\b|hbm\w*|sxm\d?|pcie|nvl|laptop|mobile|notebook|gpu|(with )?max-q( design)?"
    r"|generation|(server|workstation|founders) edition|\(pascal\)|(?<=k[24]0)x?[cmst]?\b|(?<=v100)s\b"
)
# What nvidia-smi prints around a card's name, and what replaces it. These apply in order.
_PRINTED = (
    # Its list: "GPU 0: Tesla T4 (UUID: GPU-...)". Its table, which cuts names short: "A100-PCI..."
    (r"^\s*gpu \d+:|\(uuid:.*\)|-\w*\.\.\.\s*$", ""),
    # A partition: "A100-SXM4-40GB MIG 1g.5gb"
    (r"\bmig (\dc\.)?\d+g\.\d+gb\S*", ""),
    # A virtual GPU's board and profile: "GRID RTX6000P-8Q", "GRID T4-8Q", "H100XM-1-10CME"
    (r"grid rtx(\d+)p?-", r"quadro rtx \1-"),
    (r"\b(grid|geforce rtx)( rtx)? (?=t\d)|\bgrid (?!k\d)", ""),
    (r"(?<=t10)x|(?<=blackwell) dc", ""),
    (r"\b(g?[abhpv]\d00|h20)(dx?|x[lms]?|[cl])(?=-\d)", r"\1"),
    (r"(-\d{1,3}){1,2}([abcq]|cme|b4)\s*$|(-\d{1,2}){1,2}\s*$", ""),
    # A board or an edition: "V100-DGXS-32GB", "A100-PG509-200", "H20-3e", "RTX A2000 Embedded GPU"
    (r"\b(dgxs|fhhl|ls|lc|ac|n|3e|active|embedded|nvl\d+|sff( edition)?)\b|(?<=0-)pg\d+-\d+", ""),
    # On older cards "OEM" and "v2" mean another chip, so they are dropped from RTX cards only.
    (r"(rtx.*) (oem|v2)\b", r"\1"),
)
_FAMILY = re.compile(r"geforce|tesla|quadro|gtx|rtx|gts|gt|pro|ada|blackwell")


@attrs.frozen
class Card:
    """Identifies a GPU model. `name` is None for a card that is known only by its capability."""

    capability: str
    name: str | None = None

    def __str__(self) -> str:
        return f"{self.name} (capability {self.capability})" if self.name else f"capability {self.capability}"


@cache
def cards() -> Mapping[str, str]:
    """Return the compute capability of each card in the shipped catalog, by name."""
    return {name: row["capability"] for row in read_data("gpus")["gpu"] for name in row["names"]}


def find_card(typed: str, known: Mapping[str, str]) -> Card:
    """Return the card that a person or nvidia-smi means by a name.

    Raises ValueError, with the candidates, for a name that fits no card or several kinds of card.
    """
    with suppress(ValueError):
        return _match(typed, typed, known)
    bare = typed.lower()
    for pattern, replacement in _PRINTED:
        bare = re.sub(pattern, replacement, bare)
    return _match(bare, typed, known)


def _match(text: str, typed: str, known: Mapping[str, str]) -> Card:
    model, family = _parts(text)
    same = [name for name in known if _parts(name)[0] == model and family <= _parts(name)[1]]
    # A whole name is never ambiguous: TITAN X is not the GTX TITAN X.
    whole = [name for name in same if _parts(name)[1] == family]
    alike = [name for name in known if model in _parts(name)[0] and family <= _parts(name)[1]]
    found = whole or (same if re.search(r"\d", model) else alike)
    if model and len({known[name] for name in found}) == 1 and (same or len(found) == 1):
        return Card(known[found[0]], found[0])
    if len(options := found or alike) > 1 and (model or family):
        raise ValueError(f"'{typed}' could be {format_list((str(Card(known[n], n)) for n in options), 12)}")
    raise ValueError(f"unknown card (`compute_capabilities` takes any){suggestion(typed, known)}")


@cache
def _parts(name: str) -> tuple[str, frozenset[str]]:
    """Split a card's name into the model, such as "1080ti", and the family words that narrow it down."""
    text = re.sub(r"[\W_]", "", _NOISE.sub("", name.lower().replace("_", " ")))
    return _FAMILY.sub("", text), frozenset(_FAMILY.findall(text)) - {"geforce", "tesla"}
