"""Limits the size of inputs. Each limit is far above real use, and docs/guarantees.md states them."""

# Recipes, locks and the files that they include.
RECIPE_BYTES = 16 << 20
LOCK_BYTES = 64 << 20
NESTING = 32
COMPONENTS = 50_000
INCLUDE_DEPTH = 32
REPORTED_ISSUES = 100
PATCH_BYTES = 64 << 20

# What a server may send.
UNSIZED_DOWNLOAD_BYTES = 16 << 30
PAGE_BYTES = 128 << 20

# Archives.
ENTRIES = 1_000_000
EXPANSION_BYTES = 8 << 30
EXPANSION_FACTOR = 100
PATH_DEPTH = 100
PATH_BYTES = 2048
TAR_HEADER_BYTES = 64 << 10
ZIP_LISTING_BYTES = 128 << 20
DECOMPRESSOR_BYTES = 2 << 30


def format_size(size: int) -> str:
    """Format a limit in binary units, rounded down, such as "16 MiB"."""
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >> shift:
            return f"{size >> shift} {unit}"
    return f"{size} bytes"
