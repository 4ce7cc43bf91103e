"""The Celery app, which `celery -A workers` finds here."""

from workers import registration
from workers.runtime import command, fleet_time, heartbeat, recording, reloading

__all__ = ["app"]

app = fleet_time.Celery("bcs-sync")
app.config_from_object("celeryconfig")
app.steps["worker"].add(heartbeat.Heartbeat)
app.steps["worker"].add(reloading.Reloading)
app.steps["worker"].add(recording.RecorderStep)
registration.register(app)
command.prepare(app)
