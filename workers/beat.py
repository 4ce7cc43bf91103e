"""Beat's schedule. Any number of beats may run: a plan that is not due ends at once."""

import logging
from contextlib import suppress
from datetime import UTC, datetime

from redis import RedisError

from bcs_sync.fleet import liveness, presence, task_names
from bcs_sync.ledger import redis_client
from bcs_sync.logs import LogOnce
from workers import shared
from workers.runtime.scheduler import SendingScheduler

_log_once = LogOnce(logging.getLogger(__name__))

_PROBE_SECONDS = 30


class Scheduler(SendingScheduler):
    max_interval = presence.INTERVAL

    def setup_schedule(self) -> None:
        settings = shared.settings()
        self._redis = redis_client.connect(settings)
        self._process = presence.Process.of(settings, "beat")

    def _follow_clusters(self) -> None:
        settings = shared.current_settings()
        entries = {}
        for cluster, target in settings.select():
            pair = {"cluster": cluster.id, "target": target}
            entries[f"reconcile {cluster.id} {target}"] = {
                "task": task_names.RECONCILE_TASK,
                "kwargs": {**pair, "scheduled": True},
                "schedule": settings.reconcile_interval,
            }
            entries[f"probe {cluster.id} {target}"] = {
                "task": task_names.PROBE_TASK,
                "kwargs": pair,
                "schedule": min(_PROBE_SECONDS, settings.reconcile_interval),
            }
            if interval_of := settings.target_spec(target).context_interval:
                entries[f"refresh {cluster.id} {target}"] = {
                    "task": task_names.REFRESH_TASK,
                    "kwargs": pair,
                    "schedule": interval_of(getattr(settings, target)),
                }
        for cluster in settings.autoscaled():
            entries[f"autoscale {cluster.id}"] = {
                "task": task_names.AUTOSCALE_TASK,
                "kwargs": {"cluster": cluster.id},
                "schedule": settings.autoscaler and settings.autoscaler.interval,
                "last_run_at": datetime.fromtimestamp(0, UTC),  # the first round need not wait
            }
        if entries.keys() != self.schedule.keys():
            self.merge_inplace(entries)

    def tick(self) -> float:
        liveness.touch(shared.settings(), "beat")
        try:
            presence.announce(self._redis, self._process)
            self._follow_clusters()
            _log_once.clear("schedule")
            return min(float(super().tick()), presence.INTERVAL)
        except RedisError as error:
            _log_once.report("schedule", f"{redis_client.describe_error(shared.settings(), error)}; waiting")
            return 1

    def close(self) -> None:
        with suppress(RedisError):
            presence.withdraw(self._redis, self._process)
