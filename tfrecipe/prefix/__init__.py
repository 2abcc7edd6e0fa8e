"""Assemble install prefixes by merging and relocating conda packages, wheels and other results."""
