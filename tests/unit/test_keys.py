"""Keys and their shards."""

from collections import Counter

from bcs_sync.model.keys import make_key, shard_of, split_key


def test_keys_survive_odd_names_and_never_collide():
    parts = [("k", "a/b", "c"), ("k", "a", "b/c"), ("k", "a", "b%2Fc"), ("k", "a.b", "中 文")]
    assert [split_key(make_key(*each)) for each in parts] == parts


def test_shards_are_even_and_a_new_one_takes_only_from_the_others():
    keys = [f"k/n/{number}" for number in range(8000)]
    before, after = ({key: shard_of(key, shards) for key in keys} for shards in (8, 9))
    assert all(850 < count < 1150 for count in Counter(before.values()).values())
    assert {after[key] for key in after if after[key] != before[key]} == {8}
