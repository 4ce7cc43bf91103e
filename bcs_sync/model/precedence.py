"""Who wins an address that several objects name.

1. the object whose own key is that address
2. an object with its namespace and name, and of those one of the winning kind
3. the first by key
"""

from collections.abc import Iterable
from dataclasses import dataclass

from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.kinds import with_kind


@dataclass(frozen=True)
class Precedence:
    winning_kind: str | None = None

    def ranked(self, address: Key, candidates: Iterable[Key]) -> list[Key]:
        """The winner first."""
        return sorted(
            candidates, key=lambda key: (key != address, not are_namesakes(key, address), not self.is_winning(key), key)
        )

    def is_winning(self, key: Key) -> bool:
        return kind_of(key) == self.winning_kind

    def winning_namesake(self, key: Key) -> Key | None:
        """The object that has a say in this one's record, if it exists."""
        return with_kind(key, self.winning_kind) if self.winning_kind else None


NO_PRECEDENCE = Precedence()


def are_namesakes(one: Key, other: Key) -> bool:
    return one.partition("/")[2] == other.partition("/")[2]
