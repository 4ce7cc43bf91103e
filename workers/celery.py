"""The Celery app, which `celery -A workers` finds here."""

import click
from celery import Celery

from bcs_sync.errors import SyncError
from workers import registration, shared
from workers.runtime import flower_defaults, heartbeat

__all__ = ["app"]

app = Celery("bcs-sync")
app.config_from_object("celeryconfig")
app.steps["worker"].add(heartbeat.Heartbeat)
registration.register(app)

# Under the `celery` command, no code of ours runs before Flower starts or a traceback is printed.
if _command := click.get_current_context(silent=True):
    try:
        app.conf.broker_url  # noqa: B018 (this loads the configuration)
        if _command.invoked_subcommand == "flower":
            flower_defaults.configure(shared.settings())
    except SyncError as _error:
        raise SystemExit(f"bcs-sync: {_error}") from None
