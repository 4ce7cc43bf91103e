"""The objects that cannot be read or written."""

from collections.abc import Iterable, Iterator
from typing import Any

from bcs_sync.fleet.routes import Route
from bcs_sync.ledger.inspecting import Inspector
from bcs_sync.model.findings import worded
from bcs_sync.model.keys import key_parts


def failures(routes: Iterable[Route], *, sample: bool = False) -> Iterator[dict[str, Any]]:
    for route in routes:
        cluster, name = route.pair
        ledger = Inspector(route.redis_servers, cluster)
        now = ledger.source().now
        for key, failure in (ledger.target(name).failures if sample else ledger.failures(name)).items():
            yield worded(
                {
                    "cluster": cluster,
                    "target": name,
                    "key": key,
                    **key_parts(key),
                    "attempts": failure.attempts,
                    "seconds": (now - failure.since) / 1000,
                    "unreadable": failure.unreadable,
                    "error": failure.error,
                }
            )
