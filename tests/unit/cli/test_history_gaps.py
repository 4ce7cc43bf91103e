"""How `history` tells of gaps when there are many clusters."""

import pytest

from bcs_sync.cli import history
from bcs_sync.history.queries import Question
from bcs_sync.report.history import HistoryAnswer
from bcs_sync.settings.whole import Settings

GAPS = [{"cluster": f"C{number}", "kind": None, "from": "9:00", "until": "9:01"} for number in range(10)]
POD = {"kind": "Pod", "namespace": "shop", "name": "web", "ips": [], "node": None, "images": []}


@pytest.fixture
def told(monkeypatch, capsys):
    def lines(spans):
        monkeypatch.setattr(history, "ask", lambda *_, **__: HistoryAnswer(spans, GAPS, GAPS, []))
        monkeypatch.setattr(history, "read_recording", lambda *_, **__: None)
        history.history(Settings(), Question(ip="10.0.0.1"), limit=None, only_gaps=False, as_json=False)
        return [line for line in capsys.readouterr().out.splitlines() if line.startswith("Gap:")]

    return lines


def test_the_gaps_of_clusters_without_a_match_share_a_line(told):
    assert told([POD | {"cluster": "C0", "from": "8:00", "until": None}]) == [
        "Gap: C0 was not recorded from 9:00 until 9:01",
        "Gap: further matches may be hidden in C1, C2, C3 and 6 more; --gaps lists when",
    ]


def test_without_any_match_the_newest_gaps_are_named(told):
    assert told([])[-2:] == [
        "Gap: C9 was not recorded from 9:00 until 9:01",
        "Gap: and 5 earlier ones; --gaps lists all",
    ]
