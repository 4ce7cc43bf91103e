"""What happens before Celery 5.7 starts a role, below our command or below its own."""

import logging
import warnings

import click
from celery import Celery, signals
from celery.exceptions import SecurityWarning

from bcs_sync import logs
from bcs_sync.errors import SyncError
from workers import shared


def prepare(app: Celery) -> None:
    """Does nothing unless the `celery` command is importing the app.

    That command runs no other code of ours before Flower starts or a traceback is printed.
    """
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


def configure_logging(app: Celery, role: str, log_format: str) -> None:
    """Keeps Celery from setting it up, and from warning of what does not apply."""
    logs.configure(role, log_format)
    # With any receiver on this signal, Celery leaves logging alone.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    app.conf.worker_redirect_stdouts = False
    # Celery's warning about root is about pickle, which it is not allowed to read here.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    # Flower's own clock may differ from the fleet's, and no harm comes of it.
    logging.getLogger("celery.events.state").addFilter(lambda record: "Substantial drift" not in str(record.msg))
    # kombu 5.7 says this of a URL that it only parses, when Flower asks for a worker's options.
    logging.getLogger("kombu.connection").addFilter(lambda record: "Secure redis scheme" not in record.getMessage())
