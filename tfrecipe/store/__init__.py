"""Keep downloads by sha256, and read-only results by key."""
