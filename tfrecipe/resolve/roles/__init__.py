"""Chooses the version and provider of each role, such as CUDA or Bazel, offline."""
