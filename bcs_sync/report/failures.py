"""The objects that cannot be read or written."""

from collections.abc import Iterator
from typing import Any

from bcs_sync.ledger.inspecting import Inspector
from bcs_sync.model.keys import key_parts
from bcs_sync.report.scope import Pairs
from bcs_sync.settings import Settings


def failures(settings: Settings, pairs: Pairs, *, sample: bool = False) -> Iterator[dict[str, Any]]:
    for cluster, name in pairs:
        ledger = Inspector(settings.redis_servers, cluster.id)
        now = ledger.source().now
        for key, failure in (ledger.target(name).failures if sample else ledger.failures(name)).items():
            yield {
                "cluster": cluster.id,
                "target": name,
                "key": key,
                **key_parts(key),
                "attempts": failure.attempts,
                "seconds": (now - failure.since) / 1000,
                "unreadable": failure.unreadable,
                "error": failure.error,
            }
