"""Holds: the deletions and replacements that wait for approval, whether the guard or the brake stopped them. Pure."""

from collections.abc import Collection, Mapping, Set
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
    # Its record is outside the selection for now, so it is neither shown nor approved.
    is_dormant: bool = False


def causes_by_kind(holds: Mapping[Key, Hold]) -> dict[str, Text]:
    """The newest of each kind."""
    oldest_first = sorted(holds.items(), key=lambda each: (not each[1].since, each[1].since, each[0]))
    return {kind_of(address): hold.cause for address, hold in oldest_first}


def kept_with(deletions: Collection[Key], held: Set[Key], traits: KindTraits) -> dict[Key, Text]:
    """The deletions that must wait for the held ones, and why: their parents, and what derives from either."""
    needed = {parent_of(key) for parent_of in traits.parents.values() for key in held}
    parents = {key for key in deletions if key in needed or key.rpartition("/")[0] in needed}
    derived = (key for key in deletions if (origin := traits.origin_of(key)) in held or origin in parents)
    return {**dict.fromkeys(parents, NEEDED_BY_HELD), **dict.fromkeys(derived, _ORIGIN_HELD)}
