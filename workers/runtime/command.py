"""Celery 5.7's own command runs no code of ours before Flower starts or a traceback is printed, except an import."""

import click
from celery import Celery

from bcs_sync.errors import SyncError
from workers import shared


def prepare(app: Celery) -> None:
    """Does nothing unless the `celery` command is importing the app."""
    if not (command := click.get_current_context(silent=True)):
        return
    try:
        app.conf.broker_url  # noqa: B018 (this loads the configuration)
        if command.invoked_subcommand == "flower":
            from workers.runtime import flower

            flower.configure(shared.settings())
            flower.follow_settings()
    except SyncError as error:
        raise SystemExit(f"bcs-sync: {error}") from None
