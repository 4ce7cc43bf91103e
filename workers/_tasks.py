"""The named tasks. Each is a few lines around a plain function, and returns counts for Flower."""

from collections.abc import Callable
from functools import partial

from celery import Celery

from bcs_sync import _broker
from bcs_sync._parts import TARGET_NAMES
from bcs_sync.errors import SyncError
from workers import _reconcile, _runtime, _triggers
from workers._autoscaler.task import autoscale
from workers._outcomes import Outcome, attempt
from workers._sync import probe_target, sync_shard

_TRIGGERS = (_triggers.reconcile, _triggers.resync, _triggers.retry, _triggers.pause, _triggers.resume)


def register(app: Celery) -> None:
    # A SyncError is an answer for the operator, not a crash, so it gets no traceback.
    task = partial(app.task, throws=(SyncError,), shared=False)
    for trigger in _TRIGGERS:
        task(name=_broker.trigger_task(trigger.__name__))(trigger)
    task(name=_broker.REFRESH_TASK, ignore_result=True)(refresh)
    task(name=_broker.PROBE_TASK, ignore_result=True)(probe)
    task(name=_broker.AUTOSCALE_TASK, ignore_result=True)(autoscale)
    for target in TARGET_NAMES:
        task(name=_broker.sync_task(target), ignore_result=True)(_sync_task(target))


def _sync_task(target: str) -> Callable[[str, int], Outcome]:
    def sync(cluster: str, shard: int) -> Outcome:
        """Work on one shard for a moment, and queue again if more remains."""
        return attempt(cluster, target, partial(sync_shard, sender=_runtime.sender(), shard=shard))

    return sync


def refresh(cluster: str, target: str) -> Outcome:
    """Read again what a target's records depend on, such as CMDB's topology."""
    return attempt(cluster, target, _reconcile.refresh_context)


def probe(cluster: str, target: str) -> Outcome:
    """Find out whether a target works, even while there is nothing to write."""
    return attempt(cluster, target, probe_target)
