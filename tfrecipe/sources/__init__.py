"""Pin, fetch and unpack each kind of source that a recipe can name."""
