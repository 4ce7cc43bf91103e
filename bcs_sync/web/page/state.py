"""/sync/state, the one route of release 0.1.0's page. Scripts may still read it."""

import time
from contextlib import suppress

from bcs_sync.errors import SyncError
from bcs_sync.report.observe import naming_redis_errors
from bcs_sync.report.scope import Scope
from bcs_sync.report.status import Json, report
from bcs_sync.web.page.answers import NAMES_SHOWN, held_deletions, some_failures
from bcs_sync.web.page.trends import Trends

_PLOT_SECONDS = 900


def read_state(scope: Scope, trends: Trends) -> Json:
    now = time.time()
    state = report(scope) | {"failed": [], "held": [], "plot_seconds": _PLOT_SECONDS}
    state["lag"] = [
        (round(each.time - now, 1), each.lag) for each in trends.samples if now - each.time <= _PLOT_SECONDS
    ]
    with suppress(SyncError), naming_redis_errors(scope.settings.redis_servers):  # the report names it
        state["failed"] = some_failures(scope)
        state["held"] = held_deletions(scope, NAMES_SHOWN)
    return state
