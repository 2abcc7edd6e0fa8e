"""Readers of wheels, ELF files and the GPU code inside them."""
