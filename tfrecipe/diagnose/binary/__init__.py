"""Read wheels, ELF files and the GPU code inside them."""
