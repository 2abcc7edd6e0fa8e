"""Model, read and write locks, which pin every input of a recipe as a dependency graph."""
