"""Export settings for Jupyter, R, RStudio, login shells and the dynamic loader."""

import json
import re
from collections.abc import Sequence

from tfrecipe.environment import host_driver
from tfrecipe.environment.exports.base import ExportContext
from tfrecipe.environment.shells import portable_script
from tfrecipe.environment.variables import LIBRARIES, XLA_FLAGS
from tfrecipe.errors import InputError


def jupyter(export: ExportContext) -> str:
    """Return a kernel.json that starts ipykernel in the environment."""
    if not any(name == "ipykernel" for node in export.nodes.values() for name, _ in node.distributions()):
        message = f"a kernel needs ipykernel, which {export.name} lacks"
        raise InputError(
            "no-kernel", message, 'Add notebooks.pypi = ["ipykernel"] to [components], and realize.'
        )
    # Not the kernel's `env`, in whose values Jupyter expands $NAME.
    launcher = [str(export.lasting_folder() / "run"), "python"]
    kernel = {
        "argv": [*launcher, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": export.name,
        "language": "python",
    }
    return json.dumps(kernel, indent=2) + "\n"


def rprofile(export: ExportContext) -> str:
    """Return R code that activates the environment and points reticulate at its Python.

    R's own loader has already read the library path, so that path serves only programs that R starts.
    """
    activation = export.activation()
    variables = {"RETICULATE_PYTHON": str(export.python()), **activation.variables}
    lines = [f"Sys.unsetenv({_r(name)})" for name in activation.unset]
    lines += [f"Sys.setenv({_r(name)} = {_r(value)})" for name, value in variables.items()]
    lines.append("join <- function(separator, ...) paste(Filter(nzchar, c(...)), collapse = separator)")
    for name, folders in activation.prepend.items():
        lines.append(f'Sys.setenv({_r(name)} = join(":", {_r(":".join(folders))}, Sys.getenv({_r(name)})))')
    if flag := activation.xla_flag:
        lines.append(f'Sys.setenv({XLA_FLAGS} = join(" ", Sys.getenv("{XLA_FLAGS}"), {_r(flag)}))')
    return "\n  ".join([f"# {export.heading}\nlocal({{", *lines]) + "\n})\n"


def _r(text: str) -> str:
    return '"' + re.sub(r'[\x00-\x1f"\\]', lambda found: f"\\{ord(found[0]):03o}", text) + '"'


def rstudio_desktop(export: ExportContext) -> str:
    """Return a desktop entry that starts RStudio in the environment.

    A desktop reads no shell startup files, so the entry sets everything itself.
    """
    # The program comes first and is plain, because desktops look for it before they undo any escapes.
    words = [
        "env",
        f"RETICULATE_PYTHON={export.python()}",
        "sh",
        str(export.lasting_folder() / "run"),
        "rstudio",
    ]
    command = " ".join('"' + re.sub(r'["`$\\]', r"\\\g<0>", word).replace("%", "%%") + '"' for word in words)
    keys = {
        "Type": "Application",
        "Name": f"RStudio ({export.name})",
        "Exec": f"{command} %F",
        "Icon": "rstudio",
        "Categories": "Development;",
    }
    lines = [f"{key}={_desktop(value)}" for key, value in keys.items()]
    return "\n".join([f"# {export.heading}", "[Desktop Entry]", *lines]) + "\n"


def _desktop(text: str) -> str:
    return text.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r").replace("\t", "\\t")


def rstudio_server(export: ExportContext) -> str:
    """Return the library path setting for rserver.conf.

    The file serves one host, so this host's driver is used.
    """
    activation = export.activation()
    folders = host_driver.with_driver(activation.prepend.get(LIBRARIES, ()), activation.stub)
    _refuse_unwritable(folders, r"[#\r\n]", "rserver.conf")
    setting = f"rsession-ld-library-path={':'.join(folders)}" if folders else "# No library path is needed."
    return f"# {export.heading} The format r has the rest, for Rprofile.site.\n{setting}\n"


def profile(export: ExportContext) -> str:
    """Return a script for /etc/profile.d or ~/.profile that activates the environment."""
    return f"# {export.heading}\n{portable_script(export.activation())}"


def loader(export: ExportContext) -> str:
    """Return the library folders for /etc/ld.so.conf.d.

    The libcuda stub is left out, because it would hide a driver that is installed later.
    """
    folders = [
        part for folder in export.activation().prepend.get(LIBRARIES, ()) for part in folder.split(":")
    ]
    _refuse_unwritable(folders, r"[#=\r\n]|^[^/]", "ld.so.conf")
    return "\n".join([f"# {export.heading} Run ldconfig after each change of generation.", *folders]) + "\n"


def _refuse_unwritable(folders: Sequence[str], pattern: str, file: str) -> None:
    for folder in folders:
        if found := re.search(pattern, folder):
            message = f"{file} has no way to write the {found[0]!r} in the folder {folder}"
            raise InputError("cannot-export", message, "Rename the folder, or export profile.d.")
