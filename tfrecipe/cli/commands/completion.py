"""Parse the arguments of `tfrecipe completion`, and run it."""

import shlex
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterator

import shtab

from tfrecipe.cli.output import print_json
from tfrecipe.cli.parser import COMMANDS, parser_for
from tfrecipe.recipe.discovery import shipped_recipes

EXAMPLES = """\
eval "$(tfrecipe completion bash)"
tfrecipe completion zsh > ~/.zfunc/_tfrecipe   # a folder in $fpath
tfrecipe completion fish > ~/.config/fish/completions/tfrecipe.fish
"""

# `shtab.cmd` is not used, because bash would then expand special characters in file names.
_RECIPE_FUNCTIONS = {
    "bash": """
_tfrecipe_recipe_files() {
  local word name
  for word in %s recipes/*.toml; do
    name=${word#recipes/} name=${name%%.toml}
    [[ $name != '*' && $name == "$1"* ]] || continue
    # bash quotes only the names of files that exist.
    [[ $name == *[^[:alnum:]._+-]* ]] && name=$word
    printf '%%s\\n' "$name"
  done
  [[ -z $1 ]] || compgen -f -- "$1"
}""",
    "zsh": """
_tfrecipe_recipe_files() {
  compadd -- %s recipes/*.toml(N:t:r)
  [[ -z $PREFIX ]] || _files
}""",
    "fish": """
function _tfrecipe_recipe_files
  set -l files recipes/*.toml
  string replace -r '^recipes/(.*)[.]toml$' '$1' -- %s $files
  commandline -ct | string length -q; and __fish_complete_path (commandline -ct)
end""",
}
_RECIPE = dict.fromkeys(("bash", "zsh"), "_tfrecipe_recipe_files") | {"fish": "(_tfrecipe_recipe_files)"}
_BY_METAVAR = {
    **dict.fromkeys(("RECIPE", "OLD", "NEW"), _RECIPE),
    **dict.fromkeys(("FILE", "PATH", "LOG", "WHEEL"), shtab.FILE),
    **dict.fromkeys(("DIR", "CACHE", "LAYOUT"), shtab.DIRECTORY),
}


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `tfrecipe completion` to its parser."""
    parser.add_argument("shell", choices=tuple(_RECIPE_FUNCTIONS), help="the shell that will read it")


def execute(arguments: Namespace) -> None:
    """Print the completion script for a shell."""
    parser = parser_for(COMMANDS)
    for action in _actions(parser):
        if completer := _BY_METAVAR.get(str(action.metavar).partition("|")[0]):
            vars(action)["complete"] = completer
    function = _RECIPE_FUNCTIONS[arguments.shell] % shlex.join(shipped_recipes())
    script = shtab.complete(parser, arguments.shell, preamble=function)
    if arguments.json:
        print_json({"shell": arguments.shell, "script": script})
    else:
        print(script)


def _actions(parser: ArgumentParser) -> Iterator[Action]:
    for action in parser._actions:
        yield action
        for choice in action.choices.values() if isinstance(action.choices, dict) else ():
            if isinstance(choice, ArgumentParser):
                yield from _actions(choice)
