from bcs_sync.ledger.planning import JOURNAL_ENTRIES, Journal


def test_only_the_newest_entries_are_kept(ledger):
    journal = Journal(ledger.settings.redis_servers, "C", "storage")
    for number in range(JOURNAL_ENTRIES + 5):
        journal.note({"create": number})
    assert [each.outcome["create"] for each in journal.entries()] == list(range(5, JOURNAL_ENTRIES + 5))


def test_a_lasting_failure_is_one_entry_and_pushes_nothing_out(ledger):
    journal = Journal(ledger.settings.redis_servers, "C", "storage")
    journal.note({"create": 1})
    for number in range(50):
        journal.note({"error": number}, sameness="failed")
    assert [(each.times, each.outcome) for each in journal.entries()] == [(1, {"create": 1}), (50, {"error": 49})]


def test_an_erased_ledger_gets_no_journal(ledger):
    ledger.view.erase()
    Journal(ledger.settings.redis_servers, "C", "storage").note({"error": "late"})
    assert not ledger.redis.keys("bcs:{C}:*")
