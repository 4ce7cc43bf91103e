"""One line per event, with names from outside shown as text."""

import json
import logging
import time
import traceback
from pathlib import Path

from bcs_sync.model.findings import Finding


def printable(text: str) -> str:
    """Spell out control characters, which could forge a log line or steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def iso_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


class _OneLine(logging.Formatter):
    def __init__(self, role: str, log_format: str) -> None:
        super().__init__()
        self._role, self._is_json = role, log_format == "json"

    def format(self, record: logging.LogRecord) -> str:
        at, message = iso_time(record.created), super().format(record).strip()
        if self._is_json:
            return json.dumps({"time": at, "level": record.levelname.lower(), "role": self._role, "message": message})
        return f"{at} {record.levelname:7} {self._role}: {printable(message)}"


def _without_library_traceback(record: logging.LogRecord) -> bool:
    # Celery 5.7 attaches a traceback to every lost connection. A task's own crash keeps it.
    origin = type(record.exc_info[1]).__module__ if record.exc_info else ""
    if origin.startswith(("redis.", "kombu.")) or record.name.startswith(
        ("celery.worker.consumer", "kombu", "flower.events")
    ):
        record.exc_info = record.exc_text = None
    return True


def configure(role: str, log_format: str = "text") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine(role, log_format))
    handler.addFilter(_without_library_traceback)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("bcs_sync", "watcher", "workers"):
        logging.getLogger(package).setLevel(logging.INFO)
    # kazoo 2.11 logs every attempt to connect; the source says it once.
    logging.getLogger("kazoo").setLevel(logging.CRITICAL)


class LogOnce:
    """Logs a lasting problem when it starts or changes, rather than at every attempt."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._current: dict[str, str] = {}

    def report(self, subject: str, problem: str, level: int = logging.WARNING) -> None:
        if self._current.get(subject) != problem:
            self._current[subject] = problem
            self._log.log(level, "%s: %s", subject, problem)

    def clear(self, subject: str) -> bool:
        """True when there was a problem."""
        return self._current.pop(subject, None) is not None


def describe_fault(error: Exception) -> Finding:
    """For an exception that nobody expected. Its own text could quote a secret."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Finding("fault", exception=type(error).__name__, place=f"{Path(place.filename).name}:{place.lineno}")
