"""Pass inputs and results between stores and machines, in bundles and binary caches."""
