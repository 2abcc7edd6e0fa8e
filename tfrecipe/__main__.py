"""Runs the command line as `python -m tfrecipe`."""

import sys

from tfrecipe.cli import main

sys.exit(main())
