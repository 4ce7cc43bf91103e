"""`wait`: returns once the targets hold everything that the sources held when it was called."""

import time

from bcs_sync.cli.output import progress, say, warn
from bcs_sync.report.rest import Rest
from bcs_sync.report.scope import Scope

_POLL_SECONDS = 0.1


def wait(scope: Scope, *, timeout: float) -> int:
    deadline = time.monotonic() + timeout
    rest = Rest(scope)
    with progress("Waiting") as tell:
        began = time.thread_time()
        while not rest.is_reached() and (left := deadline - time.monotonic()) > 0:
            tell(f"Waiting: {rest.waiting_for[0]}")
            # A look at hundreds of clusters must leave the processor to the fleet.
            time.sleep(min(max(_POLL_SECONDS, 4 * (time.thread_time() - began)), left))
            began = time.thread_time()
    if rest.waiting_for:
        warn(f"Not in sync after {timeout:g} s:")
        for line in rest.explanation():
            warn(f"  - {line}")
        return 1
    targets = [target for each in (rest.seen.clusters if rest.seen else []) for target in each.targets.values()]
    verdict = "Only later changes are pending" if any(target.pending for target in targets) else "Nothing is pending"
    if any(target.failed or target.held for target in targets):
        verdict += ", but some objects failed or some deletions are held; see `bcs-sync status`"
    say(f"{verdict}.")
    return 0
