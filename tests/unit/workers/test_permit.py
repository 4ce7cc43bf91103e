"""The test plays the clock, and no thread renews the lease, as on a starved machine."""

from unittest.mock import Mock

import pytest

from bcs_sync.ledger import lease
from workers.sync import permit


@pytest.fixture
def clock(monkeypatch):
    clock = Mock(return_value=0)
    for module in (lease, permit):
        monkeypatch.setattr(module, "time", Mock(monotonic=clock))
    return clock


def permit_with(renew):
    return permit.WritePermit(Mock(renew=renew), lease.KeptLease(renew))


def test_a_permit_that_has_just_renewed_the_lease_holds_after_a_stall(clock):
    held = permit_with(lambda: True)
    clock.return_value = 4
    assert held.holds()


def test_a_renewal_whose_answer_is_late_allows_no_request(clock):
    def slowly():
        clock.return_value += 4
        return True

    held = permit_with(slowly)
    clock.return_value = 1
    assert not held.holds()
