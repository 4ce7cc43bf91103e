"""Runs a task's work on pairs of a cluster and a target, so that one's trouble is only its own outcome."""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from redis import RedisError

from bcs_sync.api.errors import Throttled
from bcs_sync.errors import SyncError
from bcs_sync.fleet.routes import Pair
from bcs_sync.fleet.targets import OpenTarget
from bcs_sync.ledger.pacing import Pace
from bcs_sync.logs import LogOnce, describe_fault
from bcs_sync.model.findings import Finding, text_of
from workers import shared

Outcome = dict[str, Any]
Work = Callable[[OpenTarget], Outcome]

_PAIRS_AT_ONCE = 8
_log_once = LogOnce(logging.getLogger(__name__))


def attempt(cluster: str, target: str, work: Work) -> Outcome:
    return outcome_of(cluster, target, lambda: _heeding_pauses(work, shared.target(cluster, target)))


def outcome_of(cluster: str, target: str, work: Callable[[], Outcome]) -> Outcome:
    subject = f"{cluster} {target}"
    try:
        outcome = work()
    except shared.NotOurs as reason:
        # Nothing is lost: the work is in the ledger, and the watcher sends another task for it.
        outcome = {"skipped": text_of(reason)}
    except SyncError as error:
        outcome = {"error": text_of(error)}
    except RedisError as error:
        outcome = {"error": shared.describe(error)}
    except Exception as error:
        outcome = {"error": Finding("task-raised", error=describe_fault(error))}
    if "error" in outcome:
        _log_once.report(subject, str(outcome["error"]))
    elif "skipped" not in outcome:
        _log_once.clear(subject)
    return {"cluster": cluster, "target": target, **outcome}


def attempt_each(pairs: Iterable[Pair], work: Work, then: Callable[[Outcome], None] = lambda _: None) -> list[Outcome]:
    """`then` gets each outcome as soon as it is known."""

    def run(pair: Pair) -> Outcome:
        then(outcome := attempt(*pair, work))
        return outcome

    with ThreadPoolExecutor(_PAIRS_AT_ONCE) as pool:
        return list(pool.map(run, pairs))


def _heeding_pauses(work: Work, target: OpenTarget) -> Outcome:
    try:
        return work(target)
    except Throttled as error:
        Pace(target.redis_servers, *target.pair).throttle(error.seconds, text_of(error))
        raise
