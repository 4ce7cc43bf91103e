"""The Celery app, which `celery -A workers` finds here."""

from workers import registration
from workers.runtime import command, fleet_time, steps

__all__ = ["app"]

app = fleet_time.Celery("bcs-sync")
app.config_from_object("celeryconfig")
app.steps["worker"].update([steps.Heartbeat, steps.Reloading, steps.RecorderStep, steps.NotifierStep])
registration.register(app)
command.prepare(app)
