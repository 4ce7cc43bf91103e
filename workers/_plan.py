"""The pure plan: a source's objects and a target's listing go in, and differences come out.

    object        record     plan
    readable      none       create
    readable      differs    update
    wants none    exists     delete
    unreadable    any        nothing
    none          exists     delete, if the kind was read whole and the guard agrees

An object that the guard keeps in the ledger, though the source lacks it, counts as none.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import dataclass, field

from bcs_sync._guard import reason_to_hold, with_origin_held
from bcs_sync._keys import Key, kind_of
from bcs_sync._kinds import IP_POOL_KINDS
from bcs_sync._objects import Coverage
from bcs_sync.settings._models import Guard
from workers._targets.base import Converter, Unconvertible


def precedence(key: Key, address: Key, ruling_kind: str | None) -> tuple[bool, bool, bool, Key]:
    """Of several objects that name one address, the least wins: its namesake before all others."""
    return key != address, _place(key) != _place(address), kind_of(key) != ruling_kind, key


def _place(key: Key) -> str:
    return key.partition("/")[2]


@dataclass
class Desired:
    digests: dict[Key, str] = field(default_factory=dict)  # by address
    moved: dict[Key, Key] = field(default_factory=dict)  # key to address, where the two differ
    unreadable: dict[Key, str] = field(default_factory=dict)  # key to reason
    duplicates: dict[Key, str] = field(default_factory=dict)  # likewise
    remarks: dict[Key, str] = field(default_factory=dict)  # likewise
    owners: dict[Key, Key] = field(default_factory=dict)  # address to key, where the two differ
    # Addresses whose object says that there must be no record.
    vacant: set[Key] = field(default_factory=set)
    needed: set[Key] = field(default_factory=set)
    # Addresses that an unreadable object may stand for.
    untouchable: set[Key] = field(default_factory=set)


@dataclass(frozen=True)
class Plan:
    create: list[Key]
    update: list[Key]
    delete: list[Key]


@dataclass(frozen=True)
class Verdict:
    allowed: set[Key]
    held: set[Key]
    reasons: dict[str, str]  # by kind, for deletions that are newly held


def desire(
    objects: Iterable[tuple[Key, bytes]],
    convert: Converter,
    last_moved: Mapping[Key, Key],
    ruling_kind: str | None = None,
) -> Desired:
    """Reduce objects to digests, keeping no bodies. A key may be given twice."""
    desired = Desired()
    for key, content in objects:
        try:
            record = convert(key, content)
        except Unconvertible as error:
            desired.unreadable[key] = str(error)
            desired.untouchable |= {key, error.address or last_moved.get(key, key)}
            continue
        address = record.address
        desired.needed.update(record.needs)
        if record.remark:
            desired.remarks[key] = record.remark
        if address != key:
            desired.moved[key] = address
        if address in desired.digests and (owner := desired.owners.get(address, address)) != key:
            winner, loser = sorted((key, owner), key=lambda each: precedence(each, address, ruling_kind))
            if _place(loser) != _place(winner):
                desired.duplicates[loser] = f"it names the same record as {winner}"
            if winner != key:
                continue
        desired.digests[address] = record.digest
        if address == key:
            desired.owners.pop(address, None)
        else:
            desired.owners[address] = key
    desired.vacant = {address for address, digest in desired.digests.items() if not digest}
    for address in desired.vacant:
        del desired.digests[address]
    return desired


def make_plan(desired: Desired, listing: Mapping[Key, str], coverage: Coverage) -> Plan:
    wanted = {address: digest for address, digest in desired.digests.items() if address not in desired.unreadable}
    return Plan(
        create=sorted(wanted.keys() - listing.keys()),
        update=sorted(address for address, digest in wanted.items() if listing.get(address, digest) != digest),
        delete=sorted(
            address
            for address in listing.keys() - wanted.keys() - desired.untouchable - desired.needed
            if kind_of(address) not in coverage.incomplete and kind_of(address) not in IP_POOL_KINDS
        ),
    )


def count_by_kind(keys: Iterable[Key]) -> dict[str, int]:
    return dict(sorted(Counter(map(kind_of, keys)).items()))


def judge_deletions(
    deletions: Collection[Key],
    *,
    totals: Mapping[str, int],
    already_held: Set[Key],
    approved: Set[Key],
    guard: Guard,
    coverage: Coverage,
) -> Verdict:
    """What was once held stays held: a restore that is three quarters done must not free the rest."""
    verdict = Verdict(allowed=set(deletions) & approved, held=set(), reasons={})
    by_kind = defaultdict(set)
    for address in deletions:
        if address not in approved:
            by_kind[kind_of(address)].add(address)
    for kind, addresses in by_kind.items():
        reason = reason_to_hold(guard, coverage, kind=kind, count=len(addresses), total=totals.get(kind, 0))
        held = addresses if reason else addresses & already_held
        verdict.held.update(held)
        verdict.allowed.update(addresses - held)
        if reason:
            verdict.reasons[kind] = reason
    dependants = with_origin_held(verdict.allowed - approved, verdict.held)
    verdict.allowed.difference_update(dependants)
    verdict.held.update(dependants)
    for kind in count_by_kind(dependants):
        verdict.reasons.setdefault(kind, "they derive from objects whose deletion is held")
    return verdict
