"""Reads the commands out of help texts and docs."""

import re
import shlex
from itertools import takewhile

from tfrecipe.cli.fast_path import split_command


def commands_in(script):
    """tfrecipe's own words in each of its calls."""
    calls = re.findall(r"(?m)(?:^|[ (]|bin/)tfrecipe ([^|>\n]*)", re.sub(r"(?m)(^| )#.*", "", script))
    words = [list(takewhile("&&".__ne__, shlex.split(call.removesuffix(')"')))) for call in calls]
    return [split_command(each)[0] if each[0] in ("run", "shell", "debug") else each for each in words]
