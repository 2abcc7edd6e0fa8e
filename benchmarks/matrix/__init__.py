"""Measures which releases of its companions work with each TensorFlow. docs/matrix.md has the method."""
