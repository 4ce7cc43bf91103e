"""All that the fleet knows of a cluster and cannot find out again from its source and its targets. Pure.

The database keeps one such document for each cluster. Redis has the working copy in two parts: the cluster's ledger
has its decisions, and the roster has the rest. Any copy may be the one that has lost writes, so copies are merged.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import orjson

from bcs_sync.errors import SyncError
from bcs_sync.model.findings import Finding, dump_text
from bcs_sync.model.keys import kind_of

VERSION = 3
# Each former business costs a call in every plan and every deletion.
_BUSINESSES_REMEMBERED = 5
_DECISIONS = ("identity", "paused", "resumed", "holds", "window", "read_at")


@dataclass(frozen=True, kw_only=True)
class ClusterMemory:
    """Times are Redis's milliseconds. It holds no secret."""

    # Its decisions.
    identity: str = ""
    paused: dict[str, int] = field(default_factory=dict)  # by target: since when
    resumed: dict[str, int] = field(default_factory=dict)  # by target: no pause from before then counts
    # By target: each hold as the ledger stores it, with the addresses that share it.
    holds: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    window: str = ""  # the brake's
    read_at: int = 0  # when these were copied from the ledger

    # Its entry in the roster.
    # By a target's variant, the kinds that were ever synced there. 0.1.0 noted only the target, and no kind.
    written_to: dict[str, list[str]] = field(default_factory=dict)
    businesses: list[int] = field(default_factory=list)  # the newest last
    tenant: str | None = None  # of the newest
    kept_kinds: list[str] = field(default_factory=list)  # retired, with their records left in the target
    found_kinds: dict[str, str] = field(default_factory=dict)
    # By a provider that reports deletions: the keys that it listed last, or None once it has reported the deletion.
    listed: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    changed_at: int = 0
    # Only `retire` takes anything away. These are when it last took a part, and when it took all.
    retired_at: int = 0
    forgotten_at: int = 0

    @property
    def targets(self) -> list[str]:
        """Those that have its records, but for the embedded store."""
        return sorted({target_of(each) for each in self.written_to if not _is_embedded(each)})

    def encode(self) -> dict[str, Any]:
        return {"version": VERSION} | {name: value for name, value in vars(self).items() if value}

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> Self:
        """Version 1 had only decisions, and named no version."""
        if (version := stored.pop("version", 1)) > VERSION:
            raise SyncError(Finding("memory-too-new", version=version))
        if version < VERSION:
            stored["holds"] = _holds_of_version_2(stored)
        memory = cls(**stored)
        for addresses in (each for holds in memory.holds.values() for each in holds.values()):
            addresses.sort()
        return memory

    def dumps(self) -> str:
        return orjson.dumps(self.encode()).decode()

    def with_decisions_of(self, other: "ClusterMemory") -> Self:
        return replace(self, **{name: getattr(other, name) for name in _DECISIONS})

    def differs_from(self, other: "ClusterMemory") -> bool:
        return replace(self, read_at=other.read_at) != other

    def merged(self, other: "ClusterMemory") -> "ClusterMemory":
        """With all that either knows, unless it was retired since."""
        older, newer = sorted((other, self), key=lambda each: each.changed_at)
        entry = newer if older.changed_at < newer.retired_at else older.followed_by(newer)
        decided = max(self, other, key=lambda each: each.read_at)
        return entry.with_decisions_of(decided if decided.read_at > entry.forgotten_at else BLANK)

    def followed_by(self, newer: "ClusterMemory") -> "ClusterMemory":
        """With another's entry in the roster added to its own."""
        written_to = {
            variant: sorted({*self.written_to.get(variant, ()), *newer.written_to.get(variant, ())})
            for variant in self.written_to | newer.written_to
        }
        with_kinds = {
            target_of(variant) for variant, kinds in written_to.items() if kinds and not _is_embedded(variant)
        }
        former = [each for each in self.businesses if each not in newer.businesses]
        return replace(
            self,
            written_to={each: kinds for each, kinds in written_to.items() if kinds or each not in with_kinds},
            businesses=[*former, *newer.businesses][-_BUSINESSES_REMEMBERED:],
            tenant=newer.tenant if newer.businesses else self.tenant,
            kept_kinds=sorted({*self.kept_kinds, *newer.kept_kinds}),
            found_kinds=self.found_kinds | newer.found_kinds,
            listed=self.listed | newer.listed,
            changed_at=max(self.changed_at, newer.changed_at),
            retired_at=max(self.retired_at, newer.retired_at),
            forgotten_at=max(self.forgotten_at, newer.forgotten_at),
        )

    def without(self, retired: dict[str, list[str]], now: int, *, keep: bool) -> Self:
        """`retired` is by variant. A target that is left with no kind is forgotten."""
        targets = set(map(target_of, retired))
        written_to = {
            variant: rest
            for variant, kinds in self.written_to.items()
            if (rest := [each for each in kinds if each not in retired.get(variant, ())])
            or target_of(variant) not in targets
        }
        kept = sorted({*self.kept_kinds, *(each for kinds in retired.values() for each in kinds if keep)})
        return replace(self, written_to=written_to, kept_kinds=kept, changed_at=now, retired_at=now)

    @classmethod
    def forgotten(cls, now: int) -> Self:
        return cls(changed_at=now, retired_at=now, forgotten_at=now)


BLANK = ClusterMemory()


def _holds_of_version_2(stored: dict[str, Any]) -> dict[str, dict[str, list[str]]]:
    """Takes out its lists of addresses. It knew a cause only for the kinds that the brake held."""
    holds: dict[str, dict[str, list[str]]] = {}
    causes = stored.pop("reasons", {})
    sorts = ("held", "own", Finding("guard-holds")), ("held_replacements", "replaces", Finding("would-be-replaced"))
    for name, flag, default in sorts:
        for target, addresses in stored.pop(name, {}).items():
            for address in addresses:
                cause = causes.get(kind_of(address)) or dump_text(default)
                hold = orjson.dumps({"cause": cause, "since": stored.get("read_at", 1), flag: True}).decode()
                holds.setdefault(target, {}).setdefault(hold, []).append(address)
    return holds


def _is_embedded(variant: str) -> bool:
    return variant.endswith(".embedded")


def target_of(variant: str) -> str:
    return variant.partition(".")[0]
