"""`bcs.autoscale`."""

import weakref
from functools import partial

from bcs_sync.ledger.deciding import DecisionLedger
from bcs_sync.settings import Cluster, Settings
from bcs_sync.settings.plugins import AUTOSCALER
from workers import shared
from workers.autoscaler.rounds import Rounds
from workers.decisions import Keeper
from workers.outcomes import Outcome, outcome_of

_keeper = Keeper()


def autoscale(cluster: str | None = None) -> list[Outcome]:
    """Sample and scale the targets of every autoscaler, unless that has just been done."""
    known = {each.id.lower(): each.id for each in shared.settings().autoscaled()}
    clusters = known.values() if cluster is None else [known.get(cluster.strip().lower(), cluster)]
    return [outcome_of(each, AUTOSCALER, partial(_run, each)) for each in clusters]


def _run(cluster: str) -> Outcome:
    rounds = shared.autoscaler(cluster, _open)
    if not DecisionLedger(shared.settings().redis_servers, cluster).read_at():  # an emptied ledger may lack a pause
        _keeper.keep(shared.settings(), cluster)
    return rounds.run()


def _open(settings: Settings, cluster: Cluster) -> Rounds:
    rounds = Rounds(settings, cluster)
    # Not as soon as the settings change, since a round may still be running.
    weakref.finalize(rounds, rounds.store.close).atexit = False
    return rounds
