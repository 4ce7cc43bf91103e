"""The named tasks. Each is a few lines around a plain function, and returns counts for Flower."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from celery import Celery
from pydantic import NonNegativeInt, ValidationError, validate_call
from redis import RedisError

from bcs_sync import _broker, _redis
from bcs_sync._clients.http import Throttled
from bcs_sync._ledger.pacing import Pace
from bcs_sync._logs import Complaints
from bcs_sync.errors import SyncError
from workers import _reconcile, _runtime
from workers._sync import sync_shard
from workers._targets import TARGETS
from workers._targets.base import Target

_Outcome = dict[str, Any]

_PLANS_AT_ONCE = 8
_complaints = Complaints(logging.getLogger(__name__))


def register(app: Celery) -> None:
    # A SyncError is an answer for the operator, not a crash, so it gets no traceback.
    task = partial(app.task, throws=(SyncError,), shared=False)
    task(name=_broker.RECONCILE_TASK)(reconcile)
    task(name=_broker.REFRESH_TASK, ignore_result=True)(refresh)
    for target in TARGETS:
        task(name=_broker.sync_task(target), ignore_result=True)(_sync_task(target))


def _sync_task(target: str) -> Callable[[str, int], _Outcome]:
    def sync(cluster: str, shard: int) -> _Outcome:
        """Work on one shard for a moment, and queue again if more remains."""
        return _attempt(cluster, target, partial(sync_shard, sender=_runtime.sender(), shard=shard))

    return sync


def reconcile(
    cluster: str | None = None,
    target: str | None = None,
    allow_deletes: bool = False,
    scheduled: bool = False,
    at_most: int | None = None,
) -> list[_Outcome]:
    """Compare targets with their source, and mark what differs. `scheduled` is for the fleet's own use."""
    try:
        return _reconcile_pairs(
            cluster=cluster, target=target, allow_deletes=allow_deletes, scheduled=scheduled, at_most=at_most
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise SyncError(f"{first['loc'][0]}: {first['msg']}") from None
    except RedisError as error:
        raise SyncError(_redis.describe_error(_runtime.settings(), error)) from None


@validate_call
def _reconcile_pairs(
    *, cluster: str | None, target: str | None, allow_deletes: bool, scheduled: bool, at_most: NonNegativeInt | None
) -> list[_Outcome]:
    settings = _runtime.current_settings()
    pairs = [(each.id, name) for each, name in settings.select(cluster, target)]
    approved = _reconcile.approvals(settings, pairs, at_most=at_most) if allow_deletes else {}
    if scheduled:
        work = partial(_reconcile.reconcile_if_due, sender=_runtime.sender())
    else:
        asked_at = _reconcile.request_snapshots(settings, {each for each, _ in pairs})
        work = partial(_reconcile.reconcile_now, sender=_runtime.sender(), asked_at=asked_at, approved=approved)
    with ThreadPoolExecutor(_PLANS_AT_ONCE) as pool:
        return list(pool.map(lambda pair: _attempt(pair[0], pair[1], work), pairs))


def refresh(cluster: str, target: str) -> _Outcome:
    """Read again what a target's records depend on, such as CMDB's topology."""
    return _attempt(cluster, target, _reconcile.refresh_context)


def _attempt(cluster: str, target: str, work: Callable[..., _Outcome]) -> _Outcome:
    subject = f"{cluster} {target}"
    try:
        outcome = _heeding_pauses(work, _runtime.target(cluster, target))
    except SyncError as error:
        outcome = {"error": str(error)}
    except RedisError as error:
        outcome = {"error": _redis.describe_error(_runtime.settings(), error)}
    if "error" in outcome:
        _complaints.report(subject, outcome["error"])
    elif "skipped" not in outcome:
        _complaints.clear(subject)
    return {"cluster": cluster, "target": target, **outcome}


def _heeding_pauses(work: Callable[[Target], _Outcome], target: Target) -> _Outcome:
    try:
        return work(target)
    except Throttled as error:
        Pace(target.settings, target.cluster.id, target.name).throttle(error.seconds, str(error))
        raise
