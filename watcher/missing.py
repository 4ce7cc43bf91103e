"""Finds the objects that a snapshot lacked, and puts them before the guard."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Set

from bcs_sync.model.findings import Text
from bcs_sync.model.guard import GuardLimits, reason_to_hold
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.kinds import KindTraits
from bcs_sync.model.objects import Coverage


class MissingObjects:
    def __init__(self, traits: KindTraits, known: Iterable[Key] = (), tombstones: Iterable[Key] = ()) -> None:
        """`known` were in the ledger when the snapshot began, and `tombstones` are those that it must confirm."""
        self._tombstones = set(tombstones)
        self.unseen = {key for key in known if kind_of(key) not in traits.never_deleted}
        self._known = list(self.unseen)

    def hear_of(self, keys: Collection[Key]) -> None:
        self.unseen.difference_update(keys)
        self._tombstones.difference_update(keys)

    def unconfirmed(self, coverage: Coverage) -> set[Key]:
        """Those of which the snapshot cannot say whether they exist."""
        return {key for key in self.unseen | self._tombstones if not coverage.proves_absence(key)}

    def judge(self, guard: GuardLimits, coverage: Coverage, already_held: Set[Key]) -> tuple[set[Key], dict[Key, Text]]:
        """Those to delete, and those to hold, beyond what is held already."""
        by_kind = defaultdict(set)
        for key in filter(coverage.proves_absence, self.unseen):
            by_kind[kind_of(key)].add(key)
        # What could not be read must not shrink the share of the missing.
        totals = Counter(kind_of(key) for key in self._known if coverage.proves_absence(key)) if by_kind else {}
        gone: set[Key] = set()
        held: dict[Key, Text] = {}
        for kind, missing in by_kind.items():
            if reason := reason_to_hold(guard, coverage, kind=kind, count=len(missing), total=totals[kind]):
                held |= dict.fromkeys(missing - already_held, reason)
            else:
                gone |= missing - already_held
        return gone, held
