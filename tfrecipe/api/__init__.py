"""Implement each command as a function that connects the lower layers. Nothing here prints or exits."""
