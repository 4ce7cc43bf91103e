"""Which clusters a watcher takes from others, so that all lead about as many. Pure.

Every watcher stands by for every cluster that it does not lead, so it knows who leads each. None needs to talk to
another: the one with fewer clusters takes some, and the lease fences the one that loses them.
"""

import random
from collections import Counter
from collections.abc import Collection, Mapping

MOVES_AT_ONCE = 5


def clusters_to_take(own: int, leaders: Mapping[str, str], *, barred: Collection[str] = ()) -> list[str]:
    """`own` counts those that we lead. `leaders` names the watcher of each other one. We cannot read the `barred`."""
    counts = Counter(leaders.values())
    chosen: list[str] = []
    # In random order, so that two watchers seldom reach for the same cluster.
    candidates = sorted(leaders.keys() - barred)
    random.shuffle(candidates)
    while candidates and len(chosen) < MOVES_AT_ONCE:
        cluster = max(candidates, key=lambda each: counts[leaders[each]])
        if counts[leaders[cluster]] < own + len(chosen) + 2:
            break
        counts[leaders[cluster]] -= 1
        candidates.remove(cluster)
        chosen.append(cluster)
    return chosen
