"""Programs that stay in an environment until they are told to read from it."""

import os
import shlex
import subprocess

from tests.support.lab import REPOSITORY, TFRECIPE

COMMAND = shlex.join(TFRECIPE)
# Each line of input makes it print the file `text` of the component that it started in.
JOB = """#!/bin/sh
here=$(cd -P "$(dirname "$(readlink -f "$0")")/.." && pwd)
echo ready
while read -r _; do cat "$here/text" || echo gone; done
"""


class Job(subprocess.Popen):
    """Runs a shell script that prints `ready`, and then answers each line with a line."""

    def __init__(self, script, shell="sh"):
        variables = {**os.environ, "PYTHONPATH": str(REPOSITORY)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        super().__init__([shell, "-ec", script], env=variables, text=True, bufsize=1, **pipes)
        assert self.stdout.readline() == "ready\n"

    def ask(self):
        self.stdin.write("\n")
        return self.stdout.readline().strip()
