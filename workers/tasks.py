"""The manual triggers, as Celery tasks: `resync.delay(kind="service").get(timeout=60)`."""

from bcs_sync.fleet.broker import trigger_task as _name
from workers.celery import app as _app

__all__ = ["pause", "reconcile", "resume", "resync", "retry"]

reconcile = _app.tasks[_name("reconcile")]
resync = _app.tasks[_name("resync")]
retry = _app.tasks[_name("retry")]
pause = _app.tasks[_name("pause")]
resume = _app.tasks[_name("resume")]
