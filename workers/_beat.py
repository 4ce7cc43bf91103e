"""Beat's schedule. Any number of beats may run: a plan that is not due ends at once."""

import logging
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from celery import beat
from redis import RedisError

from bcs_sync import _broker, _liveness, _presence, _redis
from bcs_sync._logs import Complaints
from workers import _runtime
from workers._targets import target_type

_complaints = Complaints(logging.getLogger(__name__))

_PROBE_SECONDS = 30


class Scheduler(beat.Scheduler):  # type: ignore[misc]
    max_interval = _presence.INTERVAL
    # Tasks go through the fleet's sender, so beat needs no connection of its own.
    producer = None

    def setup_schedule(self) -> None:
        settings = _runtime.settings()
        self._redis = _redis.connect(settings)
        self._process = _presence.Process.of(settings, "beat")

    def _follow_clusters(self) -> None:
        settings = _runtime.current_settings()
        entries = {}
        for cluster, target in settings.select():
            pair = {"cluster": cluster.id, "target": target}
            entries[f"reconcile {cluster.id} {target}"] = {
                "task": _broker.RECONCILE_TASK,
                "kwargs": {**pair, "scheduled": True},
                "schedule": settings.reconcile_interval,
            }
            entries[f"probe {cluster.id} {target}"] = {
                "task": _broker.PROBE_TASK,
                "kwargs": pair,
                "schedule": min(_PROBE_SECONDS, settings.reconcile_interval),
            }
            if interval := target_type(settings, target).context_interval(settings):
                entries[f"refresh {cluster.id} {target}"] = {
                    "task": _broker.REFRESH_TASK,
                    "kwargs": pair,
                    "schedule": interval,
                }
        for cluster in settings._autoscaled():
            entries[f"autoscale {cluster.id}"] = {
                "task": _broker.AUTOSCALE_TASK,
                "kwargs": {"cluster": cluster.id},
                "schedule": settings.autoscaler and settings.autoscaler.interval,
                "last_run_at": datetime.fromtimestamp(0, UTC),  # the first round need not wait
            }
        if entries.keys() != self.schedule.keys():
            self.merge_inplace(entries)

    def tick(self) -> float:
        _liveness.touch(_runtime.settings(), "beat")
        try:
            _presence.announce(self._redis, self._process)
            self._follow_clusters()
            _complaints.clear("schedule")
            return min(float(super().tick()), _presence.INTERVAL)
        except RedisError as error:
            _complaints.report("schedule", f"{_redis.describe_error(_runtime.settings(), error)}; waiting")
            return 1

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        # An error here would drop the entry from Celery's heap for good. The next tick reports it.
        with suppress(RedisError):
            _runtime.sender().send_control(entry.task, entry.kwargs)

    def close(self) -> None:
        with suppress(RedisError):
            _presence.withdraw(self._redis, self._process)
