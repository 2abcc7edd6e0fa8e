"""Implement the `script` build kind, which runs the recipe's own shell lines."""

from tfrecipe.build.shell import Shell
from tfrecipe.lockfile.builds import ScriptBuild


def run(build: ScriptBuild, shell: Shell) -> None:
    """Run the recipe's script with bash in the source directory."""
    shell.run(build.run)
