"""Find, pin and patch Bazel's own downloads, and supply them to a Bazel that has no network."""
