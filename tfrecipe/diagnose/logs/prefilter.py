"""Tell quickly which patterns a block of a log may match. Most blocks match none.

Searching a long log for each of several hundred patterns would take minutes, and even removing its colour
codes takes too long. So lines that were seen before are dropped, the rest are split into words once, and only
the patterns whose words are all there are searched for.
"""

import string
from collections.abc import Collection, Iterable

from tfrecipe.diagnose.logs.patterns import Pattern

# Digits are left out everywhere: a log repeats itself with other times and counts.
DIGITS = string.digits.encode()
_LOWER = bytes(range(256)).lower()
_WORD_BYTES = (string.ascii_lowercase + "_/+-").encode()
_WORDS = bytes(byte if byte in _WORD_BYTES else ord(" ") for byte in _LOWER)
# The last letter of a colour code or a cursor movement sticks to the word after it.
_LAST_LETTERS = b"mkabghj"
# Without these bytes, a text reads the same with and without such codes.
_CODE_BYTES = b"\x1b[(;? " + _LAST_LETTERS
_MOST_REMEMBERED, _LINE_OVERHEAD = 32 << 20, 100
# While most lines are new, remembering them costs more than it saves, so few blocks are tried.
_MOSTLY, _BLOCKS_SKIPPED = 0.7, 15
_OPEN = "+++"


class Prefilter:
    """Rules out patterns by the words of a block, and skips lines that it has seen before."""

    def __init__(self, patterns: Iterable[Pattern]) -> None:
        self._words = {pattern: words_of(pattern) for pattern in patterns}
        self._triggers = {pattern: _bare(pattern.trigger.translate(None, DIGITS)) for pattern in self._words}
        prefixes = [b"", *(bytes([letter]) for letter in _LAST_LETTERS)]
        self._vocabulary = {p + word for words in self._words.values() for word in words for p in prefixes}
        self._known: set[bytes] = set()
        self._remembered = self._skip = 0

    def suspects(self, block: bytes, patterns: Collection[Pattern]) -> list[Pattern]:
        """Return the patterns that may match a new line of the block."""
        text, new = self._unseen_lines(block.translate(_LOWER, DIGITS))
        words = self._vocabulary.intersection(text.translate(_WORDS).split())
        words |= {word[1:] for word in words}
        if not (candidates := [pattern for pattern in patterns if self._words[pattern] <= words]):
            return []
        bare = _bare(text)
        suspects = [pattern for pattern in candidates if self._triggers[pattern] in bare]
        for pattern in suspects:
            # "Exit 137" must still be found after "Exit 1".
            has_digits = pattern.trigger.translate(None, DIGITS) != pattern.trigger
            if has_digits and pattern.trigger not in block.lower():
                self._known -= {line for line in new if self._triggers[pattern] in _bare(line)}
        return suspects

    def _unseen_lines(self, text: bytes) -> tuple[bytes, set[bytes]]:
        """Return the text of the lines not seen before, and the lines that this call has remembered."""
        if self._skip:
            self._skip -= 1
            return text, set()
        new = set(text.split(b"\n")) - self._known
        unseen = b"\n".join(new)
        self._remembered += len(unseen) + _LINE_OVERHEAD * len(new)
        if self._remembered > _MOST_REMEMBERED:
            self._known, self._remembered = set(), 0
        self._known |= new
        self._skip = _BLOCKS_SKIPPED if len(unseen) > _MOSTLY * len(text) else 0
        return unseen, new


def words_of(pattern: Pattern) -> frozenset[bytes]:
    """Return whole words that every line matching the pattern contains."""
    # A path may begin anywhere in a word.
    text = pattern.with_open_parts(_OPEN)
    words = split_words((_OPEN + text if text.startswith("/") else text).encode())
    # The outer words may be glued to something, so they count only where the inner ones say too little.
    inner = [word for word in words[1:-1] if _OPEN.encode() not in word]
    return frozenset(inner if len(inner) > 1 else (word for word in words if _OPEN.encode() not in word))


def split_words(text: bytes) -> list[bytes]:
    """Split text into lower-case words, with digits removed."""
    return text.translate(_WORDS, DIGITS).split()


def _bare(text: bytes) -> bytes:
    return text.translate(None, _CODE_BYTES)
