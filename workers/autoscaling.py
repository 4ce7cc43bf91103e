"""`bcs.autoscale`: one round of a cluster's autoscalers, under a lease. The cluster's source knows how to scale."""

import weakref
from functools import partial

from bcs_sync.api import Setup
from bcs_sync.api.autoscaler import Scaler
from bcs_sync.errors import SyncError
from bcs_sync.fleet.memory_store import memory_store
from bcs_sync.fleet.routes import ReaderSpec
from bcs_sync.ledger.deciding import DecisionLedger
from bcs_sync.ledger.lease import KeptLease
from bcs_sync.ledger.scaling import ScalingLedger
from bcs_sync.model.findings import text_of
from bcs_sync.settings.plugins import AUTOSCALER, import_named
from workers import shared
from workers.outcomes import Outcome, outcome_of

# A second beat's task, or one that waited in the queue, finds that a round has just begun.
_LEAST_SHARE_OF_INTERVAL = 0.7


def autoscale(cluster: str | None = None) -> list[Outcome]:
    """Sample and scale the targets of every autoscaler, unless that has just been done."""
    known = {each.cluster.id.lower(): each.cluster.id for each in shared.fleet().autoscaled()}
    clusters = known.values() if cluster is None else [known.get(cluster.strip().lower(), cluster)]
    return [outcome_of(each, AUTOSCALER, partial(_run, each)) for each in clusters]


def _run(cluster: str) -> Outcome:
    opened, fleet = shared.autoscaler(cluster, _OpenScaler), shared.fleet()
    if not DecisionLedger(fleet.redis_servers, cluster).read_at():  # an emptied ledger may lack a pause
        memory_store(fleet.installation).recall([cluster])
    ledger = ScalingLedger(fleet.redis_servers, cluster)
    if not ledger.acquire(min_age=opened.interval * _LEAST_SHARE_OF_INTERVAL):
        return {"skipped": "a round is running, or ran a moment ago"}
    with KeptLease(ledger.renew):
        try:
            counts = opened.scaler.run(ledger)
        except SyncError as error:
            ledger.release(text_of(error))
            raise
    ledger.release("")
    return dict(counts)


class _OpenScaler:
    def __init__(self, spec: ReaderSpec) -> None:
        site = spec.installation.site
        setup = Setup(site.table(AUTOSCALER), spec.cluster, (), site)
        self.interval = setup.settings.interval
        self.scaler: Scaler = import_named(spec.source.autoscaler)(setup)
        # Not as soon as the settings change, since a round may still be running.
        weakref.finalize(self, self.scaler.close).atexit = False
