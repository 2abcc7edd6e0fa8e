"""Define each command in a module named after it. A command's summary is in `tfrecipe.cli.parser`.

Each module has `EXAMPLES` for its help, `configure(parser)` and `execute(arguments)`.
"""
