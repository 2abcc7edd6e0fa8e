"""Finds, loads, validates and edits recipes, which declare the software that a user wants."""
