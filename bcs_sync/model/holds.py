"""Holds: the deletions and replacements that wait for approval, whether the guard or the brake stopped them. Pure."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Set
from hashlib import blake2b
from typing import NamedTuple

from bcs_sync.model.findings import Finding, Text
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.kinds import KindTraits

NEEDED_BY_HELD, _ORIGIN_HELD = Finding("needed-by-held"), Finding("origin-held")


class Hold(NamedTuple):
    """On one address of one target."""

    cause: Text
    since: int = 0  # in Redis's milliseconds; 0 until the ledger has it
    replaces: bool = False  # the record would be deleted and made again
    # The objects that the watcher saw go, or found missing. A hold that a plan began names none.
    objects: tuple[Key, ...] = ()
    # While its record is outside the selection or the listing, it is kept, but neither shown nor approved.
    dormant_since: int = 0


def causes_by_kind(holds: Mapping[Key, Hold]) -> dict[str, Text]:
    """The newest of each kind."""
    return {kind_of(address): holds[address].cause for address in _oldest_first(holds)}


def fingerprint(cluster: str, target: str, holds: Mapping[Key, Hold]) -> str:
    """Names just these holds, so that an approval can be bound to them. Empty if there are none."""
    return "".join(deque(_fingerprints(cluster, target, holds), maxlen=1))


def with_fingerprint(cluster: str, target: str, holds: Mapping[Key, Hold], wanted: str) -> set[Key]:
    """The holds that had this fingerprint. They are the oldest, unless one has ended since, and then there are none."""
    for count, each in enumerate(_fingerprints(cluster, target, holds), 1):
        if each == wanted:
            return set(_oldest_first(holds)[:count])
    return set()


def _fingerprints(cluster: str, target: str, holds: Mapping[Key, Hold]) -> Iterator[str]:
    """Of the oldest hold, of the two oldest, and so on."""
    digest = blake2b(f"{cluster} {target}".encode(), digest_size=6)
    for address in _oldest_first(holds):
        digest.update(f"\0{address}\0{holds[address].since} {holds[address].replaces}".encode())
        yield digest.hexdigest()


def _oldest_first(holds: Mapping[Key, Hold]) -> list[Key]:
    return sorted(holds, key=lambda address: (not holds[address].since, holds[address].since, address))


def kept_with(deletions: Collection[Key], held: Set[Key], traits: KindTraits) -> dict[Key, Text]:
    """The deletions that must wait for the held ones, and why: their parents, and what derives from either."""
    needed = {parent_of(key) for parent_of in traits.parents.values() for key in held}
    parents = {key for key in deletions if key in needed or key.rpartition("/")[0] in needed}
    derived = (key for key in deletions if (origin := traits.origin_of(key)) in held or origin in parents)
    return {**dict.fromkeys(parents, NEEDED_BY_HELD), **dict.fromkeys(derived, _ORIGIN_HELD)}
