"""Define the errors of archives, and the limits on what an archive may contain."""

from tfrecipe import limits


class ArchiveError(ValueError):
    """An archive is damaged, or exceeds a limit."""


class UnsafePathError(ArchiveError):
    """A member's name or link would leave the destination, or cannot exist on disk."""


class TruncatedError(ArchiveError):
    """Compressed data ends before its stream does."""


class ExtractionLimit:
    """Limits how many entries and bytes an archive of a given size may expand to."""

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
        """Raise `ArchiveError` if an expanded size is over the limit."""
        if size > self.most_bytes:
            most = limits.format_size(self.most_bytes)
            raise ArchiveError(f"it expands to more than {most}, the limit for a file of its size")


def check_entries(count: int) -> None:
    """Raise `ArchiveError` if a number of entries is over the limit."""
    if count > limits.ENTRIES:
        raise ArchiveError(f"it has more than {limits.ENTRIES:,} entries, which is the limit")
