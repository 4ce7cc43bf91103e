"""What a reconciliation does about a plan, and above all what it may delete. Pure."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, field
from itertools import filterfalse

from bcs_sync.model.findings import Finding, Text
from bcs_sync.model.guard import GuardLimits, reason_to_hold, with_origin_held
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.kinds import NO_TRAITS, KindTraits
from bcs_sync.model.objects import Coverage, Replacing
from workers.reconcile.plan import Desired, Plan, TargetListing, count_by_kind, make_plan, replacements

_REPLACED = Finding("would-be-replaced")


@dataclass(frozen=True)
class LedgerFacts:
    """What the ledger knows of one target, read after its objects."""

    # Key to address, for the objects that the ledger keeps only because the guard said so.
    missing: Mapping[Key, Key] = field(default_factory=dict)
    moved: Mapping[Key, Key] = field(default_factory=dict)
    tombstones: Set[Key] = frozenset()
    # Addresses that a sync has sent since the listing began, which therefore says nothing of them.
    touched: Set[Key] = frozenset()
    held: Set[Key] = frozenset()
    held_replacements: Set[Key] = frozenset()
    permits: Mapping[Key, Replacing] = field(default_factory=dict)
    written: Mapping[Key, str] = field(default_factory=dict)  # digests of the touched addresses
    failed: Set[Key] = frozenset()
    # Records by kind before our first write, which must not dilute the guard's share.
    baseline: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class GuardDecision:
    allowed: set[Key]
    held: set[Key]
    reasons: dict[str, Text]  # by kind, for what is newly held


@dataclass(frozen=True)
class Repairs:
    plan: Plan
    delete: set[Key]  # these get a tombstone
    emptied: set[Key]  # records whose own object says that they must go
    replace: set[Key]  # these get a permit
    replacing: dict[Key, set[Key]]  # all that need one, each with the records that go along with it
    remade: set[Key]  # those that get one, and the records that go along with them
    held: set[Key]
    held_replacements: set[Key]
    reasons: dict[str, Text]
    unhold: set[Key]
    mark: set[Key]
    released: set[Key]  # missing objects that the ledger can drop
    unlisted: set[Key]  # those that it can drop unless another target has a record of them
    # Held or unreadable records, from which derived records must go on taking entries.
    protected_keys: set[Key]
    unselected: set[Key]  # records that are left as they are
    kept: set[Key]  # inherited records that differ, and stay as they are

    def by_action(self) -> dict[str, set[Key]]:
        """The addresses that will be written. What is held is left out."""
        return {
            "create": set(self.plan.create),
            "update": set(self.plan.update) - self.held_replacements,
            "delete": self.delete | self.emptied,
        }


def decide_repairs(
    desired: Desired,
    listing: TargetListing,
    facts: LedgerFacts,
    *,
    coverage: Coverage,
    guard: GuardLimits,
    approved: Set[Key],
    traits: KindTraits = NO_TRAITS,
) -> Repairs:
    ours = {*facts.missing.values(), *facts.tombstones}
    selected = listing.selected(desired, ours)
    plan, listed = make_plan(desired, selected, coverage, traits, listing.needs), selected.keys()
    kept, evicted = _inherited(plan, desired, listing)
    plan = Plan(plan.create, [each for each in plan.update if each not in kept], plan.delete)
    replacing = replacements(plan, desired, listing) | listing.dependants(evicted)
    once_held = {*facts.held, *facts.missing.values()}
    being_deleted = {*facts.tombstones, *(facts.moved[key] for key in facts.moved.keys() & facts.tombstones)}
    surplus = set(plan.delete) - desired.must_not_exist - being_deleted - (facts.touched - once_held)
    replaced = _unpermitted(replacing, desired, facts)
    dependants = {each for below in replaced.values() for each in below} - being_deleted
    # What cannot be read could not be made again.
    irreplaceable = {each for each in dependants if each in desired.untouchable or not coverage.proves_absence(each)}
    irreplaceable |= dependants - listed
    decision = judge_deletions(
        surplus | replaced.keys() | dependants,
        totals=_totals(listed, facts.baseline, coverage),
        already_held=once_held | facts.held_replacements | irreplaceable,
        approved=approved,
        guard=guard,
        coverage=coverage,
        traits=traits,
    )
    waiting = {address for address, below in replaced.items() if not decision.held.isdisjoint({address, *below})}
    delete, held = decision.allowed & surplus, decision.held & surplus
    held_replacements = waiting | (decision.held - surplus)
    reasons = dict(decision.reasons)
    for kind in count_by_kind(held_replacements):
        reasons[kind] = Finding("errors", error=[reasons[kind], _REPLACED]) if kind in reasons else _REPLACED
    emptied = desired.must_not_exist.intersection(plan.delete)
    settled = delete | desired.digests.keys() | desired.must_not_exist
    retried = {*facts.tombstones, *facts.moved, *facts.failed, *desired.unreadable}
    return Repairs(
        plan=plan,
        delete=delete,
        emptied=emptied,
        replace=replaced.keys() - waiting,
        replacing=replacing,
        remade={each for address in replaced.keys() - waiting for each in (address, *replaced[address])},
        held=held,
        held_replacements=held_replacements,
        reasons=reasons,
        unhold={address for address in facts.held - held if coverage.proves_absence(address)},
        # A needless mark costs no write: the sync compares digests first.
        mark={*plan.create, *plan.update, *kept, *desired.moved, *emptied, *retried} - waiting,
        released={key for key, address in facts.missing.items() if address in settled},
        unlisted={key for key, address in facts.missing.items() if address not in listed},
        protected_keys=held | (desired.untouchable & listed),
        unselected=listing.unselected_among(desired, ours),
        kept=kept.difference(*replacing.values()),
    )


def _inherited(plan: Plan, desired: Desired, listing: TargetListing) -> tuple[set[Key], set[Key]]:
    """The updates whose record may stay as it is, and those whose record could but for a parent that must go."""
    found = {each for each in plan.update if listing.identities.get(each) in desired.alternatives.get(each, ())}
    going = set(plan.delete) if found else set()
    kept = {each for each in found if going.isdisjoint(listing.needs.get(each, ()))}
    return kept, found - kept


def _totals(listed: Set[Key], baseline: Mapping[str, int], coverage: Coverage) -> dict[str, int]:
    """Records by kind. Those of a namespace that was not read must not shrink the guard's share."""
    unread = count_by_kind(filterfalse(coverage.proves_absence, listed)) if coverage.unread_scopes() else {}
    return {kind: count - unread.get(kind, 0) for kind, count in {**count_by_kind(listed), **baseline}.items()}


def _unpermitted(replaced: Mapping[Key, set[Key]], desired: Desired, facts: LedgerFacts) -> dict[Key, set[Key]]:
    """Leaves out those that a sync may make anyway, or has made since the listing."""
    return {
        address: below
        for address, below in replaced.items()
        if facts.permits.get(address, Replacing.NOTHING) < (Replacing.WITH_DEPENDANTS if below else Replacing.ITSELF)
        and facts.written.get(address) != desired.digests[address]
    }


def judge_deletions(
    deletions: Collection[Key],
    *,
    totals: Mapping[str, int],
    already_held: Set[Key],
    approved: Set[Key],
    guard: GuardLimits,
    coverage: Coverage,
    traits: KindTraits = NO_TRAITS,
) -> GuardDecision:
    """What was once held stays held: a restore that is three quarters done must not free the rest."""
    decision = GuardDecision(allowed=set(deletions) & approved, held=set(), reasons={})
    by_kind = defaultdict(set)
    for address in deletions:
        if address not in approved:
            by_kind[kind_of(address)].add(address)
    for kind, addresses in by_kind.items():
        reason = reason_to_hold(guard, coverage, kind=kind, count=len(addresses), total=totals.get(kind, 0))
        held = addresses if reason else addresses & already_held
        decision.held.update(held)
        decision.allowed.update(addresses - held)
        if reason:
            decision.reasons[kind] = reason
    derived = with_origin_held(decision.allowed - approved, decision.held, traits)
    decision.allowed.difference_update(derived)
    decision.held.update(derived)
    for kind in count_by_kind(derived):
        decision.reasons.setdefault(kind, Finding("origin-held"))
    return decision
