"""Reads the settings.

Flags win over TFRECIPE_* variables, then come the project's, the user's and the site's files.
"""

import os
import re
import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, get_origin

import attrs
import cattrs

from tfrecipe.errors import InputError
from tfrecipe.stamps import observe
from tfrecipe.text import display_path, read_text, suggestion

FILE_NAME = "tfrecipe.toml"


@attrs.frozen
class _Format:
    """The form of a setting's value. `parse` returns None, or raises ValueError, for any other text."""

    expected: str
    parse: Callable[[str], object]


def _matching(pattern: str, expected: str) -> _Format:
    return _Format(
        expected, lambda text: text if re.fullmatch(pattern, text) and text.isprintable() else None
    )


def _path(text: str) -> Path | None:
    # No shell reads a settings file, so this would make a folder that is really called $SCRATCH.
    return None if text.startswith("$") else Path(os.path.expanduser(text))


def _url(text: str, schemes: tuple[str, ...] = ("http://", "https://", "file://")) -> str | None:
    return text.rstrip("/") + "/" if text.startswith(schemes) else None


def _rewrite(text: str) -> tuple[str, str] | None:
    prefix, _, replacement = text.partition("=")
    return (prefix, replacement) if prefix and "://" in replacement else None


def _public_key(text: str) -> str | None:
    return text.strip() if re.fullmatch(r"ed25519:[A-Za-z0-9+/]{43}=", text.strip()) else None


_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)
_LOCATION = _Format(
    "a folder on this machine, or an http, https or file URL"
    " (to fill another place, copy a folder there with rsync or the bucket's own tool)",
    lambda text: _url(text) if ":" in text.partition("/")[0] else _path(text),
)
_Path = Annotated[Path, _Format("a path, in which only ~ is expanded", _path)]
_Url = Annotated[str, _Format("an http, https or file URL", _url)]
_HttpUrl = Annotated[str, _Format("an http or https URL", partial(_url, schemes=("http://", "https://")))]
_Location = Annotated[str, _LOCATION]
_Count = Annotated[int, _Format("a whole number above 0", lambda text: int(text) if int(text) > 0 else None)]
_Retries = Annotated[int, _Format("a whole number", lambda text: int(text) if int(text) >= 0 else None)]
_Seconds = Annotated[
    float, _Format("a number of seconds above 0", lambda text: float(text) if 0 < float(text) < 1e6 else None)
]
_Switch = Annotated[bool, _Format("true or false", lambda text: _BOOLEANS.get(text.lower()))]
_Word = Annotated[str, _matching(r"\S+", "one word")]
_Sandbox = Annotated[str, _matching("auto|required|apptainer|off", "auto, required, apptainer or off")]
_Rewrite = Annotated[
    tuple[str, str], _Format("a table of URL prefixes and the URLs that replace them", _rewrite)
]
_PublicKey = Annotated[str, _Format("public keys, as `tfrecipe cache keygen` prints them", _public_key)]
_SbatchOption = Annotated[str, _matching("--.*", "options of sbatch, each as --name=value")]


@attrs.frozen(kw_only=True)
class Settings:
    """The settings in force. Only `catalogs` can change a lock, and only `sandbox` a key.

    A field's metadata can hold:

    - `separator`: what separates a list's items in a variable, where that is not white space;
    - `additive`: a stronger source puts its items before a weaker one's, and does not replace them;
    - `private`: a project's file may not set the field, or cloning a repository would be enough to run its
      author's binaries.
    """

    home: _Path
    build_dir: _Path | None = None
    jobs: _Count | None = None
    offline: _Switch = False
    sandbox: _Sandbox = "auto"
    pypi_url: _Url | None = None
    conda_url: _Url | None = None
    image_url: _Url | None = None
    catalogs: tuple[_Path, ...] = attrs.field(default=(), metadata={"separator": os.pathsep})
    timeout: _Seconds = 30.0
    retries: _Retries = 3
    rewrite: tuple[_Rewrite, ...] = attrs.field(default=(), metadata={"additive": True})
    hash_mirrors: tuple[_Location, ...] = ()
    caches: tuple[_Location, ...] = ()
    trusted_keys: tuple[_PublicKey, ...] = attrs.field(
        default=(), metadata={"additive": True, "private": True}
    )
    signing_key: _Path | None = attrs.field(default=None, metadata={"private": True})
    bazel_remote_cache: _HttpUrl | None = None
    bazel_remote_upload: _Switch = True
    slurm_partition: _Word | None = None
    slurm_account: _Word | None = None
    slurm_qos: _Word | None = None
    slurm_gpus: _Word | None = None
    slurm_cores: _Count | None = None
    slurm_memory: _Word | None = None
    slurm_time: _Word | None = None
    slurm_options: tuple[_SbatchOption, ...] = ()

    def rewritten(self, url: str) -> str:
        """Apply the `rewrite` rule with the longest matching prefix, unless the URL is already its result."""
        fitting = [(prefix, replacement) for prefix, replacement in self.rewrite if url.startswith(prefix)]
        prefix, replacement = max(fitting, key=lambda pair: len(pair[0]), default=("", ""))
        if len(replacement) > len(prefix) and url.startswith(replacement):
            return url
        return replacement + url.removeprefix(prefix)


def load_settings(project: Path, **flags: object) -> Settings:
    """Read the settings of a project from all their sources. A flag of None counts as not given."""
    fields, values = attrs.fields_dict(Settings), dict[str, Any]()
    for origin, folder, name, value in _stated_values(project, flags):
        if name not in fields:
            raise InputError("bad-config", f"{origin}: unknown setting '{name}'{suggestion(name, fields)}")
        if _is_list(fields[name]) and not isinstance(value, list | tuple):
            value = [value]
        try:
            parsed = _converter(folder).structure(value, fields[name].type)  # type: ignore[arg-type]
        except ValueError as error:
            raise InputError(
                "bad-config", f"{origin}: {name} must be {error}", "Correct or remove it."
            ) from None
        values[name] = parsed + values.get(name, ()) if fields[name].metadata.get("additive") else parsed
    values.setdefault("home", _user_folder("XDG_DATA_HOME", ".local/share") / "tfrecipe")
    return Settings(**values)


def _stated_values(project: Path, flags: dict[str, object]) -> Iterator[tuple[str, Path, str, object]]:
    """Yield each stated setting, weakest first: its origin, the base of its paths, its name and its value."""
    fields, own = attrs.fields_dict(Settings), [*_trusted_files()]
    for file in dict.fromkeys([*own, project / FILE_NAME]):
        observe(file)
        for name, value in _read(file) if os.path.isfile(file) else ():
            if name in fields and fields[name].metadata.get("private") and file not in own:
                hint = f"Move it to {own[-1]}, or set TFRECIPE_{name.upper()}."
                raise InputError(
                    "bad-config", f"{display_path(file)}: a project's file cannot set {name}", hint
                )
            yield display_path(file), file.parent, name, value
    for name, field in fields.items():
        variable = f"TFRECIPE_{name.upper()}"
        if text := os.environ.get(variable):
            items = [item for item in text.split(field.metadata.get("separator")) if item]
            yield variable, Path.cwd(), name, items if _is_list(field) else text
    yield from (
        ("the options", Path.cwd(), name, value) for name, value in flags.items() if value is not None
    )


def _is_list(field: "attrs.Attribute[Any]") -> bool:
    return get_origin(field.type) is tuple


def _converter(folder: Path) -> cattrs.Converter:
    """Make a converter that parses each value by its `_Format`, and resolves paths against a folder."""

    def structure(value: object, annotated: Any) -> object:
        (form,) = annotated.__metadata__
        try:
            parsed = form.parse(str(value)) if isinstance(value, str | int | float | Path) else None
        except ValueError:
            parsed = None
        if parsed is None:
            raise ValueError(form.expected)
        if not isinstance(parsed, Path):
            return parsed
        path = (folder / parsed).resolve()
        return _url(path.as_uri()) if form is _LOCATION else path

    converter = cattrs.Converter(detailed_validation=False)
    converter.register_structure_hook_func(lambda cls: hasattr(cls, "__metadata__"), structure)
    return converter


def _user_folder(variable: str, default: str) -> Path:
    chosen = os.environ.get(variable, "")
    return Path(chosen if os.path.isabs(chosen) else os.path.abspath(os.path.expanduser(f"~/{default}")))


def _trusted_files() -> Iterator[Path]:
    """Yield the site's and the user's settings files, weakest first, whether or not they exist."""
    sites = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    for folder in [*map(Path, reversed(sites)), _user_folder("XDG_CONFIG_HOME", ".config")]:
        yield folder / "tfrecipe" / FILE_NAME


def _read(file: Path) -> Iterator[tuple[str, object]]:
    try:
        document = tomllib.loads(read_text(file, "bad-config"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            "bad-config", f"{display_path(file)}: {error}", "Correct the TOML syntax."
        ) from error
    for name, value in document.items():
        if name == "slurm" and isinstance(value, dict):
            yield from ((f"slurm_{key}", item) for key, item in value.items())
        elif name == "rewrite" and isinstance(value, dict):
            yield name, [f"{prefix}={replacement}" for prefix, replacement in value.items()]
        else:
            yield name, value
