"""Converts TOML to frozen values, and reports each validation issue with its file and line."""
