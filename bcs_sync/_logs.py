"""One line per event, with names from outside shown as text."""

import logging
import time


def printable(text: str) -> str:
    """Spell out control characters, which could forge a log line or steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        record.message = printable(record.message.strip())
        return super().formatMessage(record)

    def formatTime(self, record: logging.LogRecord, datefmt: str | None = None) -> str:
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))


def _without_library_traceback(record: logging.LogRecord) -> bool:
    # Celery attaches a traceback to every lost connection. A task's own crash keeps it.
    origin = type(record.exc_info[1]).__module__ if record.exc_info else ""
    if origin.startswith(("redis.", "kombu.")) or record.name.startswith(
        ("celery.worker.consumer", "kombu", "flower.events")
    ):
        record.exc_info = None
    return True


def configure(role: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine(f"%(asctime)s %(levelname)-7s {role}: %(message)s"))
    handler.addFilter(_without_library_traceback)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("bcs_sync", "console", "sandbox", "watcher", "workers"):
        logging.getLogger(package).setLevel(logging.INFO)
    # kazoo logs every attempt to connect; the source says it once.
    logging.getLogger("kazoo").setLevel(logging.CRITICAL)


class Complaints:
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
