"""The manual triggers, as Celery tasks: `resync.delay(kind="service").get(timeout=60)`."""

from bcs_sync.fleet import task_names
from workers.celery import app

__all__ = ["pause", "reconcile", "resume", "resync", "retry", "trust"]

reconcile = app.tasks[task_names.RECONCILE_TASK]
resync = app.tasks[task_names.RESYNC_TASK]
retry = app.tasks[task_names.RETRY_TASK]
pause = app.tasks[task_names.PAUSE_TASK]
resume = app.tasks[task_names.RESUME_TASK]
trust = app.tasks[task_names.TRUST_TASK]
