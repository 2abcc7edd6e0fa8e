"""Reads someone's repository, without running it, and decides on a recipe for it.

`formats` reads the declared dependencies. `history`, `code` and `readme` gather the other evidence. `plan`
turns all of it into a `Draft`, which `locking` relaxes until it locks, and `recipe_text` writes.
"""
