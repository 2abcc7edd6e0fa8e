"""Solves and pins PyPI packages."""
