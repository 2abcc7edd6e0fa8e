"""Write activation scripts in each shell's syntax."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tfrecipe.environment import host_driver
from tfrecipe.environment.activation import Activation
from tfrecipe.environment.variables import LIBRARIES, XLA_FLAGS, changes, deactivated

INTERACTIVE = ("bash", "zsh", "fish")
SHELLS = (*INTERACTIVE, "sh", "direnv")

# An existing function `deactivate` belongs to a virtualenv, and is left alone.
_BOURNE = """\
if command -v tfrecipe_deactivate >/dev/null 2>&1; then tfrecipe_deactivate; fi
{enter}
_tfrecipe_name={name}
_tfrecipe_prompt=${{PS1-}}
PS1={label}${{PS1-}}
tfrecipe_deactivate() {{
{leave}
PS1=$_tfrecipe_prompt
if [ -n "${{_tfrecipe_short-}}" ]; then unset -f deactivate 2>/dev/null || :; fi
unset _tfrecipe_name _tfrecipe_prompt _tfrecipe_short
unset -f tfrecipe_deactivate
hash -r 2>/dev/null || :
}}
if [ "$(command -v deactivate)" != deactivate ]; then
_tfrecipe_short=1
deactivate() {{ tfrecipe_deactivate; }}
fi
hash -r 2>/dev/null || :
"""
_FISH = """\
functions -q tfrecipe_deactivate; and tfrecipe_deactivate
{enter}
set -g _tfrecipe_name {name}
if functions -q fish_prompt
    functions -c fish_prompt _tfrecipe_prompt
    function _tfrecipe_status; return $argv[1]; end
    function fish_prompt
        set -l last $status
        printf '(%s) ' $_tfrecipe_name
        _tfrecipe_status $last
        _tfrecipe_prompt
    end
end
function tfrecipe_deactivate
{leave}
    if functions -q _tfrecipe_prompt
        functions -e fish_prompt
        functions -c _tfrecipe_prompt fish_prompt
    end
    set -q _tfrecipe_short; and functions -e deactivate
    set -e _tfrecipe_name _tfrecipe_short
    functions -e _tfrecipe_prompt _tfrecipe_status tfrecipe_deactivate
end
if not functions -q deactivate
    set -g _tfrecipe_short 1
    function deactivate; tfrecipe_deactivate; end
end
"""
# zsh reads both files from $ZDOTDIR, and the user's first one may move the second.
_ZSHENV = """\
if [ -f "${ZDOTDIR:-$HOME}/.zshenv" ]; then . "${ZDOTDIR:-$HOME}/.zshenv"; fi
_tfrecipe_dots=${ZDOTDIR-}
"""
_ZSHRC = """\
if [ -n "$_tfrecipe_dots" ]; then ZDOTDIR=$_tfrecipe_dots; else unset ZDOTDIR; fi
unset _tfrecipe_dots
if [ -f "${ZDOTDIR:-$HOME}/.zshrc" ]; then . "${ZDOTDIR:-$HOME}/.zshrc"; fi
"""


def activation_script(
    shell: str, name: str, now: Mapping[str, str], then: Mapping[str, str], watched: Path
) -> str:
    """Return a script that takes a shell from the variables `now` to `then`.

    direnv runs it again when `watched` changes.
    """
    if shell == "direnv":
        return assignments(shell, changes(now, then)) + f"\nwatch_file {shlex.quote(str(watched))}\n"
    before = deactivated(now)
    # Also right for a shell that has only inherited an active environment, and cannot deactivate it.
    enter = {variable: then.get(variable) for variable in changes(before, then) | changes(now, then)}
    # A prompt is expanded each time that it is shown, so the name gets there as a variable's value.
    label = "'(${_tfrecipe_name}) '"
    if shell == "zsh":
        plain = "".join("?" if letter in "$`\\!%" else letter for letter in name)
        label = shlex.quote(f"({plain}) ")
    return (_FISH if shell == "fish" else _BOURNE).format(
        enter=assignments(shell, enter),
        leave=assignments(shell, changes(then, before)),
        name=_quoted(shell, name),
        label=label,
    )


def assignments(shell: str, values: Mapping[str, str | None]) -> str:
    """Return shell lines that export the values, and unset each variable whose value is None."""
    put, drop = ("set -gx {} {}", "set -e -g {}") if shell == "fish" else ("export {}={}", "unset {}")
    return "\n".join(
        drop.format(name) if value is None else put.format(name, _quoted(shell, value))
        for name, value in values.items()
    )


def _quoted(shell: str, text: str) -> str:
    if shell == "fish":
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
    # Always in quotes, since zsh expands a word that starts with =. Apptainer's shell misreads a backslash.
    return "'" + text.replace("'", "'\"'\"'") + "'"


def startup(
    shell: str, folder: Path, activate: Sequence[str], variables: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Return the arguments and variables that make a shell run `activate` after the user's startup files.

    Those often put another Python or CUDA first. What is written into `folder` removes itself.
    """
    command = " ".join(_quoted(shell, word) for word in activate)
    clean = f"command rm -rf {_quoted(shell, str(folder))}"
    if shell == "fish":
        return ["-i", "-C", f"{clean}; {command} | source; test $pipestatus[1] = 0; or exit 125"], {}
    enter = f'_tfrecipe_script=$({command}) || exit 125\neval "$_tfrecipe_script"\nunset _tfrecipe_script\n'
    if shell == "bash":
        (folder / "rc").write_text(f"{clean}\nif [ -f ~/.bashrc ]; then . ~/.bashrc; fi\n{enter}")
        return ["--rcfile", str(folder / "rc"), "-i"], {}
    own = assignments(shell, {"ZDOTDIR": variables.get("ZDOTDIR")})
    (folder / ".zshenv").write_text(f"{own}\n{_ZSHENV}ZDOTDIR={_quoted(shell, str(folder))}\n")
    (folder / ".zshrc").write_text(f"{clean}\n{_ZSHRC}{enter}")
    return ["-i"], {"ZDOTDIR": str(folder)}


def portable_script(activation: Activation) -> str:
    """Return an activation script for any POSIX shell, on any host that sees the store."""
    return "".join(f"{line}\n" for line in _portable_lines(activation))


def _portable_lines(activation: Activation) -> Iterator[str]:
    def before(name: str, *folders: str) -> str:
        return f'export {name}={_quoted("sh", ":".join(folders))}"${{{name}:+:${name}}}"'

    def after(name: str, separator: str, text: str) -> str:
        return f'export {name}="${{{name}:+${name}{separator}}}"{_quoted("sh", text)}'

    yield assignments("sh", {**dict.fromkeys(activation.unset), **activation.variables})
    yield from (before(name, *folders) for name, folders in activation.prepend.items())
    if activation.xla_flag:
        yield after(XLA_FLAGS, " ", activation.xla_flag)
    if activation.cuda:
        yield (
            f"if [ -e {host_driver.WSL}/{host_driver.LIBCUDA} ]; "
            f"then {before(LIBRARIES, host_driver.WSL)}; fi"
        )
    if activation.stub:
        yield f"if ! grep -qsF {host_driver.LIBCUDA} {host_driver.LOADER_CACHE}; then"
        yield f"  {after(LIBRARIES, ':', ':'.join(activation.stub))}\nfi"
