from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from watcher.readers import MOVES_AT_ONCE, clusters_to_take


def led_by(**counts):
    return {f"{watcher}{number}": watcher for watcher, count in counts.items() for number in range(count)}


def test_a_new_watcher_takes_only_a_few_at_a_time():
    assert len(clusters_to_take(0, led_by(a=500))) == MOVES_AT_ONCE


def test_a_difference_of_one_moves_nothing():
    assert clusters_to_take(3, led_by(a=4, b=4)) == []


def test_clusters_come_from_the_busiest():
    assert {name[0] for name in clusters_to_take(0, led_by(a=3, b=30))} == {"b"}


def test_a_cluster_that_we_cannot_read_stays_with_its_leader():
    assert clusters_to_take(0, led_by(a=4), barred={"a0", "a1", "a3"}) == ["a2"]


@given(st.lists(st.integers(0, 40), min_size=2, max_size=5))
def test_watchers_end_even(counts):
    watchers = dict(zip("abcde", counts, strict=False))
    leaders = led_by(**watchers)
    for _ in leaders:
        for watcher in watchers:
            others = {name: leader for name, leader in leaders.items() if leader != watcher}
            leaders |= dict.fromkeys(clusters_to_take(len(leaders) - len(others), others), watcher)
        if max(shares := [Counter(leaders.values())[watcher] for watcher in watchers]) - min(shares) <= 1:
            return
    assert not leaders
