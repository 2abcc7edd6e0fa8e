"""One module per command, named after it. The command's summary is in `tfrecipe.cli.parser`.

Each module has `EXAMPLES` for its help, `configure(parser)` and `execute(arguments)`.
"""
