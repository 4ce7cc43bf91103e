from unittest.mock import Mock

from bcs_sync.systems.handover import elections
from tests.support.waiting import becomes


def test_a_winner_takes_part_between_any_two_slow_candidates(monkeypatch):
    clock, order = Mock(return_value=0), []
    monkeypatch.setattr(elections, "time", Mock(monotonic=clock))

    def register():
        clock.return_value += 1
        order.append("candidate")
        return False

    def confirm():
        order.append("winner")
        return order.count("candidate") < 3

    candidates = [Mock(has_won=lambda: False, take_part=register) for _ in range(3)]
    for each in (Mock(has_won=lambda: True, take_part=confirm), *candidates):
        elections._join_rounds("ensembles", each)
    becomes(lambda: order.count("candidate"), 3)
    assert "candidate candidate" not in " ".join(order)
