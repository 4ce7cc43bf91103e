"""The names of tasks and queues. Users call the tasks, so none of their names ever changes."""

CONTROL, AUTOSCALE = "control", "autoscale"
AUTOSCALE_TASK = "bcs.autoscale"
RECONCILE_TASK = "bcs.reconcile"
REFRESH_TASK = "bcs.refresh"
RESYNC_TASK = "bcs.resync"
RETRY_TASK = "bcs.retry"
PAUSE_TASK = "bcs.pause"
RESUME_TASK = "bcs.resume"
TRUST_TASK = "bcs.trust"
PROBE_TASK = "bcs.probe"
LOG_TASK = "bcs.log"
OPERATORS_TASKS = (RECONCILE_TASK, RESYNC_TASK, RETRY_TASK, PAUSE_TASK, RESUME_TASK, TRUST_TASK)


def sync_task(target: str) -> str:
    return f"bcs.sync.{target}"


def shard_queue(target: str, shard: int) -> str:
    return f"{target}.{shard}"
