"""Keeps Celery 5.7 from setting up logging, and from warning of what does not apply."""

import logging
import warnings

from celery import Celery, signals
from celery.exceptions import SecurityWarning

from bcs_sync import logs


def configure(app: Celery, role: str, log_format: str) -> None:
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
