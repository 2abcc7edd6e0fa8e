"""Records each inference, change and omission, so that none is made in silence."""

import attrs

from tfrecipe.errors import redacted


@attrs.frozen
class Decision:
    """States one thing that `adopt` decided.

    `kind` is "read", "inferred", "changed" or "omitted". `where` is the file and line that it rests on,
    relative to the repository, or is empty.
    """

    kind: str
    subject: str
    reason: str
    where: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.subject}: {self.reason}" + (f" ({self.where})" if self.where else "")


class Decisions(list[Decision]):
    """Collects decisions in order, each once."""

    def add(self, kind: str, subject: str, reason: str, where: str = "") -> None:
        """Record a decision as one printable line without passwords, since it quotes a stranger's files."""
        texts = (
            "".join(c if c.isprintable() else " " for c in redacted(t)) for t in (subject, reason, where)
        )
        if (decision := Decision(kind, *texts)) not in self:
            self.append(decision)
