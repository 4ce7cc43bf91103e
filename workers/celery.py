"""The Celery app, which `celery -A workers` finds here."""

from workers import registration
from workers.runtime import command, fleet_time, steps

__all__ = ["app"]

app = fleet_time.Celery("bcs-sync")
app.config_from_object("celeryconfig")
app.steps["worker"].update([steps.Heartbeat, steps.Reloading, steps.RecorderStep])
app.steps["worker"].add("bcs_sync.notify.step:NotifierStep")  # by name, since it stands on `status`, a layer above
registration.register(app)
command.prepare(app)
