"""Reads conda's environment.yml, whether written by hand or by `conda env export`."""

import re

from ruamel.yaml import YAML

from tfrecipe.adoption.declaration import Declaration
from tfrecipe.adoption.formats import conda_spec, requirements
from tfrecipe.adoption.repository import Repository

_LARGEST = 1 << 20
_OTHER_PLATFORM = re.compile(r"#\s*\[\s*(win\w*|osx\w*|not linux\w*|not unix)\s*\]")


def is_environment(repository: Repository, file: str) -> bool:
    """Return whether a YAML file looks like a conda environment, and not like a model's settings."""
    if (repository.root / file).stat().st_size > _LARGEST:
        return False
    text = repository.text(file)
    mark = r"""(?m)^["']?channels["']?\s*:|-\s+["']?(python|pip)\b"""
    return bool(re.search(r"""(?m)^["']?dependencies["']?\s*:""", text) and re.search(mark, text))


def read_environment(declaration: Declaration) -> None:
    """Read the channels, the conda packages and the `pip:` list."""
    document = YAML().load(declaration.text) or {}
    lines = declaration.text.split("\n")
    declaration.channels += map(str, document.get("channels") or ())
    entries = document.get("dependencies") or []
    if not isinstance(entries, list):
        raise ValueError("`dependencies` must be a list")
    for index, entry in enumerate(entries):
        number = entries.lc.item(index)[0] + 1  # type: ignore[attr-defined]
        where = f"{declaration.file}:{number}"
        if isinstance(entry, dict):
            for key in entry.keys() - {"pip"}:
                declaration.decisions.add("omitted", str(key), "conda knows no such list", where)
            listed = entry.get("pip") or []
            for place, line in enumerate(listed):
                number = listed.lc.item(place)[0] + 1  # type: ignore[union-attr]
                requirements.read_line(declaration, str(line), declaration.file, number)
        elif _OTHER_PLATFORM.search(lines[number - 1]):
            declaration.decisions.add("omitted", str(entry), "it is marked for another platform", where)
        elif entry is not None:
            conda_spec.add(declaration, str(entry), where)
    for name in document.get("variables") or ():
        reason = "set it under [environment.variables] if the code needs it"
        declaration.decisions.add("omitted", f"the variable {name}", reason, declaration.where(str(name)))
    requirements.mark_if_frozen(declaration)
