"""Reads the commands out of help texts and docs."""

import re
import shlex
from itertools import takewhile

from tfrecipe.cli.commands.run import split_task
from tfrecipe.cli.fast_path import split_command


def commands_in(script):
    """tfrecipe's own words in each of its calls."""
    calls = re.findall(r"(?m)(?:^|[ (]|bin/)tfrecipe ([^|>\n]*)", re.sub(r"(?m)(^| )#.*", "", script))
    words = [list(takewhile("&&".__ne__, shlex.split(call.removesuffix(')"')))) for call in calls]
    splitters = {"run": split_task, "shell": split_command, "debug": split_command}
    return [splitters[each[0]](each)[0] if each[0] in splitters else each for each in words]
