"""The pure plan: a source's objects and a target's listing go in, and differences come out.

object        record     plan
readable      none       create
readable      differs    update; if that replaces the record, only if the guard agrees
wants none    exists     delete
unreadable    any        nothing
none          exists     delete, if its scope was read whole, the record is selected and the guard agrees
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import dataclass, field

from bcs_sync.api.errors import Unconvertible
from bcs_sync.api.target import Converter, Record
from bcs_sync.model.findings import Finding, Text, text_of
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.kinds import NO_PRECEDENCE, NO_TRAITS, KindTraits, Precedence, have_same_name
from bcs_sync.model.objects import Coverage


@dataclass
class Desired:
    digests: dict[Key, str] = field(default_factory=dict)  # by address
    identities: dict[Key, str] = field(default_factory=dict)  # likewise
    alternatives: dict[Key, tuple[str, ...]] = field(default_factory=dict)  # likewise
    moved: dict[Key, Key] = field(default_factory=dict)  # key to address, where the two differ
    unreadable: dict[Key, Text] = field(default_factory=dict)  # key to reason
    duplicates: dict[Key, Text] = field(default_factory=dict)  # likewise
    remarks: dict[Key, Text] = field(default_factory=dict)  # likewise
    owners: dict[Key, Key] = field(default_factory=dict)  # address to key, where the two differ
    # Addresses whose object says that there must be no record.
    must_not_exist: set[Key] = field(default_factory=set)
    needed: set[Key] = field(default_factory=set)
    # Addresses that an unreadable object may stand for.
    untouchable: set[Key] = field(default_factory=set)

    def differs(self, address: Key, digest: str) -> bool:
        return self.digests.get(address, digest) != digest and digest not in self.alternatives.get(address, ())

    def leave_alone(self, missing: Mapping[Key, Key], unconfirmed: Mapping[Key, Key], precedence: Precedence) -> None:
        """Both give the addresses of objects that were not converted, since the source has not confirmed them."""
        self.untouchable |= {*unconfirmed, *unconfirmed.values()}
        for key, address in (*missing.items(), *unconfirmed.items()):
            # Such an object keeps its record from the next in line, too.
            if precedence.is_winning(key) and not precedence.is_winning(self.owners.get(address, key)):
                self.digests.pop(address, None)
                self.must_not_exist.discard(address)


@dataclass(frozen=True)
class Plan:
    create: list[Key]
    update: list[Key]
    delete: list[Key]


@dataclass
class TargetListing:
    """What a target holds, by address, without the bodies."""

    digests: dict[Key, str] = field(default_factory=dict)
    identities: dict[Key, str] = field(default_factory=dict)
    needs: dict[Key, tuple[Key, ...]] = field(default_factory=dict)
    # Those outside the selection. The ones that only their labels put there are among the digests too.
    unselected: set[Key] = field(default_factory=set)

    def add(self, record: Record, *, is_selected: bool = True) -> None:
        self.digests[record.address] = record.digest
        if not is_selected:
            self.unselected.add(record.address)
        if record.identity:
            self.identities[record.address] = record.identity
        if record.needs:
            self.needs[record.address] = record.needs

    def unselected_among(self, desired: Desired, ours: Set[Key] = frozenset()) -> set[Key]:
        """Those that are not ours, since no selected object asks for them either."""
        asked_for = (desired.digests, desired.must_not_exist, desired.untouchable, desired.needed, ours)
        return {each for each in self.unselected if not any(each in addresses for addresses in asked_for)}

    def selected(self, desired: Desired, ours: Set[Key] = frozenset()) -> dict[Key, str]:
        others = self.unselected_among(desired, ours)
        return {key: digest for key, digest in self.digests.items() if key not in others} if others else self.digests

    def dependants(self, parents: Collection[Key]) -> dict[Key, set[Key]]:
        """For each parent, the records that cannot outlast it."""
        found: dict[Key, set[Key]] = {parent: set() for parent in parents}
        for address, needs in self.needs.items() if found else ():
            for parent in found.keys() & needs:
                found[parent].add(address)
        return found


def desire(
    objects: Iterable[tuple[Key, bytes]],
    convert: Converter,
    last_moved: Mapping[Key, Key],
    precedence: Precedence = NO_PRECEDENCE,
) -> Desired:
    """Reduce objects to digests, keeping no bodies. A key may be given twice."""
    desired = Desired()
    for key, content in objects:
        try:
            record = convert(key, content)
        except Unconvertible as error:
            desired.unreadable[key] = text_of(error)
            desired.untouchable |= {key, error.address or last_moved.get(key, key)}
            continue
        address = record.address
        desired.needed.update(record.needs)
        if record.remark:
            desired.remarks[key] = record.remark
        if address != key:
            desired.moved[key] = address
        if address in desired.digests and (owner := desired.owners.get(address, address)) != key:
            winner, loser = precedence.ranked(address, (key, owner))
            if not have_same_name(loser, winner):
                desired.duplicates[loser] = Finding("same-record", winner=winner)
            if winner != key:
                continue
        desired.digests[address] = record.digest
        if record.identity:
            desired.identities[address] = record.identity
        if record.alternatives:
            desired.alternatives[address] = record.alternatives
        else:
            desired.alternatives.pop(address, None)
        if address == key:
            desired.owners.pop(address, None)
        else:
            desired.owners[address] = key
    desired.must_not_exist = {address for address, digest in desired.digests.items() if not digest}
    for address in desired.must_not_exist:
        del desired.digests[address]
    return desired


def make_plan(
    desired: Desired,
    listing: Mapping[Key, str],
    coverage: Coverage,
    traits: KindTraits = NO_TRAITS,
    needs: Mapping[Key, Iterable[Key]] = {},
) -> Plan:
    """`needs` are those of the listed records. A record that stays for want of a read keeps what it needs."""
    unread = (each for each in needs if not coverage.proves_absence(each)) if coverage.unread_scopes() else ()
    needed = desired.needed.union(*(needs[each] for each in unread))
    wanted = {address: digest for address, digest in desired.digests.items() if address not in desired.unreadable}
    return Plan(
        create=sorted(wanted.keys() - listing.keys()),
        update=sorted(each for each, digest in wanted.items() if desired.differs(each, listing.get(each, digest))),
        delete=sorted(
            address
            for address in listing.keys() - wanted.keys() - desired.untouchable - needed
            if coverage.proves_absence(address) and kind_of(address) not in traits.never_deleted
        ),
    )


def replacements(plan: Plan, desired: Desired, listing: TargetListing) -> dict[Key, set[Key]]:
    """The updates that delete a record and make it again, each with the records that go along with it."""
    identities = desired.identities
    return listing.dependants(
        [
            each
            for each in plan.update
            if each in identities
            and listing.identities.get(each, "") not in ("", identities[each], *desired.alternatives.get(each, ()))
        ]
    )


def count_by_kind(keys: Iterable[Key]) -> dict[str, int]:
    return dict(sorted(Counter(map(kind_of, keys)).items()))


def unread_kinds(
    kinds: Collection[str], coverage: Coverage, problems: Collection[Text], watched: Collection[str] | None = None
) -> dict[str, Text]:
    """Those that cannot be compared, and why. An absent kind is one of them if its source calls that a problem."""
    reasons = {kind: reason for kind, reason in coverage.absent.items() if reason in problems}
    reasons |= coverage.incomplete_kinds()
    if watched is not None:
        reasons |= {kind: Finding("kind-unwatched") for kind in kinds if kind not in watched}
    return {kind: reasons[kind] for kind in sorted(kinds) if kind in reasons}


def describe_unread(unread: Mapping[str, Text]) -> Finding:
    """Reasons that differ only in the kind that they name are given once."""
    alike = defaultdict(list)
    for kind, reason in unread.items():
        alike[_with_kind(reason, "")].append(kind)
    reasons = [
        _with_kind(reason, Finding("each-of", kinds=kinds)) if len(kinds) > 1 else unread[kinds[0]]
        for reason, kinds in alike.items()
    ]
    return Finding("kinds-unread", kinds=list(unread), reasons=reasons)


def _with_kind(reason: Text, kind: Text) -> Text:
    if isinstance(reason, Finding) and "kind" in reason.values:
        return Finding(reason.code, **{**reason.values, "kind": kind})
    return reason
