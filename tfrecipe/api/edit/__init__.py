"""Implement the commands that write recipes: `init`, `set`, `add` and `remove`."""
