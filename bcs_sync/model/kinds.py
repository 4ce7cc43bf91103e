"""What sets some kinds of object apart, and which object wins an address that several name."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from bcs_sync.model.keys import Key, kind_of


@dataclass(frozen=True)
class KindTraits:
    # Their records are never deleted, and a snapshot need not deliver their objects.
    never_deleted: Collection[str] = ()
    # The source makes an object of each of these kinds from the one of another kind that has its name.
    origins: Mapping[str, str] = field(default_factory=dict)
    # For each of these kinds: which of its objects a held one needs, as a key or as a scope such as `service/shop`.
    parents: Mapping[str, Callable[[Key], str | None]] = field(default_factory=dict)
    # Objects of these kinds add to the derived ones of their namespace, which therefore wait while the brake decides.
    ingredients: Collection[str] = ()

    def origin_of(self, key: Key) -> Key | None:
        """The object without which a derived one would not exist."""
        origin = self.origins.get(kind_of(key))
        return None if origin is None else with_kind(key, origin)


NO_TRAITS = KindTraits()


def with_kind(key: Key, kind: str) -> Key:
    return Key(f"{kind}/{key.partition('/')[2]}")


@dataclass(frozen=True)
class Precedence:
    """Who wins an address:

    1. the object whose own key is that address
    2. an object with its namespace and name, and of those one of the winning kind
    3. the first by key
    """

    winning_kind: str | None = None

    def ranked(self, address: Key, candidates: Iterable[Key]) -> list[Key]:
        """The winner first."""
        return sorted(
            candidates,
            key=lambda key: (key != address, not have_same_name(key, address), not self.is_winning(key), key),
        )

    def is_winning(self, key: Key) -> bool:
        return kind_of(key) == self.winning_kind

    def winning_peer(self, key: Key) -> Key | None:
        """The object that has a say in this one's record, if it exists."""
        return with_kind(key, self.winning_kind) if self.winning_kind else None


NO_PRECEDENCE = Precedence()


def have_same_name(one: Key, other: Key) -> bool:
    return one.partition("/")[2] == other.partition("/")[2]
