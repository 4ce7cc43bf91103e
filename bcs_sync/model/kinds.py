"""What sets some kinds of object apart."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from bcs_sync.model.keys import Key, kind_of


@dataclass(frozen=True)
class KindTraits:
    # Their records are never deleted, and a snapshot need not deliver their objects.
    never_deleted: Collection[str] = ()
    # The source makes an object of each of these kinds from its namesake of another kind.
    origins: Mapping[str, str] = field(default_factory=dict)

    def origin_of(self, key: Key) -> Key | None:
        """The object without which a derived one would not exist."""
        origin = self.origins.get(kind_of(key))
        return None if origin is None else with_kind(key, origin)


NO_TRAITS = KindTraits()


def with_kind(key: Key, kind: str) -> Key:
    return Key(f"{kind}/{key.partition('/')[2]}")
