"""What can be wrong with an archive, and the limits on what it may hold."""

from tfrecipe import limits


class ArchiveError(ValueError):
    """It is damaged, or past a limit."""


class UnsafePathError(ArchiveError):
    pass


class TruncatedError(ArchiveError):
    """Compressed data ends before its stream does."""


class ExtractionLimit:
    """What an archive of a given size may still expand to."""

    def __init__(self, archive_size: int) -> None:
        self.most_bytes = limits.EXPANSION_BYTES + limits.EXPANSION_FACTOR * archive_size
        self._entries = self._bytes = 0

    def take(self, size: int) -> None:
        """Count one entry, by the size that it declares, before any of it is written."""
        if size < 0:
            raise ArchiveError("an entry has a negative size")
        self._entries += 1
        self._bytes += size
        check_entries(self._entries)
        self.check_bytes(self._bytes)

    def check_bytes(self, size: int) -> None:
        if size > self.most_bytes:
            most = limits.format_size(self.most_bytes)
            raise ArchiveError(f"it expands to more than {most}, the limit for a file of its size")


def check_entries(count: int) -> None:
    if count > limits.ENTRIES:
        raise ArchiveError(f"it has more than {limits.ENTRIES:,} entries, which is the limit")
