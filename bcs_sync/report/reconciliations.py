"""Recent reconciliations: each that an operator asked for, and routine ones that repaired, held or failed."""

from typing import Any

from bcs_sync.ledger.planning import Journal
from bcs_sync.logs import iso_time
from bcs_sync.report.observe import naming_redis_errors
from bcs_sync.report.scope import Scope


def recent(scope: Scope) -> list[dict[str, Any]]:
    """The newest first. Each is an outcome as `reconcile --json` gives it, with these fields too:

    `time`; `manual`, and then `task_id`; `times` and `since`, since alike routine ones in a row share an entry.
    One that failed may have only `error` of the outcome's fields.
    """
    with naming_redis_errors(scope.redis_servers):
        found = [
            (entry, *route.pair)
            for route in scope.live_routes()
            for entry in Journal(scope.redis_servers, *route.pair).entries()
        ]
    return [
        {
            "time": iso_time(entry.time / 1000),
            "cluster": cluster,
            "target": name,
            "times": entry.times,
            "since": iso_time(entry.since / 1000),
            **entry.outcome,
        }
        for entry, cluster, name in sorted(found, key=lambda each: -each[0].time)
    ]
