"""Which replacements the guard holds."""

from bcs_sync.api.target import Record
from bcs_sync.model.holds import Hold
from bcs_sync.model.objects import Coverage, Replacing
from bcs_sync.settings.tables import Guard
from workers.reconcile.plan import Desired, TargetListing
from workers.reconcile.repairs import LedgerFacts, decide_repairs

SHOP, PODS = "Namespace//shop", [f"Pod/shop/{number}" for number in range(20)]


def repairs_for(changed, *, approved=(), unreadable=(), guard=None, **facts):
    listing, desired = TargetListing(), Desired(untouchable=set(unreadable))
    for address in (SHOP, *PODS):
        listing.add(Record(address, {}, "old", needs=(SHOP,) if address in PODS else (), identity="old"))
        desired.digests[address] = desired.identities[address] = "new" if address in changed else "old"
    return decide_repairs(
        desired, listing, LedgerFacts(**facts), coverage=Coverage(), guard=guard or Guard(), approved=set(approved)
    )


def test_a_few_replacements_pass_the_guard():
    repairs = repairs_for(PODS[:3])
    assert (repairs.replace, repairs.held_replacements) == (set(PODS[:3]), set())


def test_many_replacements_are_held_and_not_marked():
    repairs = repairs_for(PODS)
    assert (repairs.replace, repairs.held_replacements, repairs.mark) == (set(), set(PODS), set())


def test_one_parent_is_held_for_the_records_that_would_go_with_it():
    assert repairs_for([SHOP]).held_replacements == {SHOP, *PODS}


def test_a_parent_is_held_for_one_record_that_could_not_be_made_again():
    assert SHOP in repairs_for([SHOP], unreadable=PODS[:1], guard=Guard(max_count=100)).held_replacements


def test_approval_permits_what_was_held():
    repairs = repairs_for([SHOP], holds=dict.fromkeys([SHOP, *PODS], Hold("too many", 1, True)), approved=[SHOP, *PODS])
    assert (repairs.replace, repairs.held_replacements, repairs.delete) == ({SHOP}, set(), set())


def test_changes_that_were_seen_live_are_not_held():
    assert repairs_for(PODS, permits=dict.fromkeys(PODS, Replacing.ITSELF)).held_replacements == set()


def test_a_record_that_was_replaced_since_the_listing_is_not_counted():
    assert repairs_for(PODS, written=dict.fromkeys(PODS, "new")).held_replacements == set()


def test_approved_dependants_stay_held_while_a_later_one_keeps_their_parent():
    reviewed = dict.fromkeys([SHOP, *PODS[1:]], Hold("too many", 1, True))
    repairs = repairs_for([SHOP], holds=reviewed, approved=reviewed)
    assert (repairs.replace, repairs.held_replacements, repairs.released) == (set(), {SHOP, *PODS}, {})
