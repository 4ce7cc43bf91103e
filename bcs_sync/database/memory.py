"""What was decided about a cluster, and cannot be found out again from its source and its targets."""

from dataclasses import dataclass, field, fields
from typing import NamedTuple, Self

import orjson


@dataclass(frozen=True)
class Decisions:
    identity: str = ""
    # By target.
    paused: dict[str, int] = field(default_factory=dict)  # since when
    held: dict[str, list[str]] = field(default_factory=dict)
    held_replacements: dict[str, list[str]] = field(default_factory=dict)
    # By kind, for what the brake holds.
    reasons: dict[str, str] = field(default_factory=dict)

    def encode(self) -> str:
        return orjson.dumps(self).decode()

    @classmethod
    def decode(cls, text: bytes | str) -> Self:
        """It ignores the fields of later releases."""
        stored = orjson.loads(text)
        decisions = cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})
        for addresses in (*decisions.held.values(), *decisions.held_replacements.values()):
            addresses.sort()
        return decisions


class Copy(NamedTuple):
    decisions: Decisions = Decisions()
    read_at: int = 0  # in Redis's milliseconds
