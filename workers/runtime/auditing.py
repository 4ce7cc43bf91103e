"""Has Celery 5.7 carry a task's caller, and a `control` worker deliver audit entries."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import click
from celery import bootsteps, current_task, signals

from bcs_sync.audit.entries import Caller
from bcs_sync.audit.queue import COMMAND, local_caller
from bcs_sync.audit.recorder import deliver
from bcs_sync.fleet import task_names
from bcs_sync.logs import LogOnce, describe_fault
from bcs_sync.model.limits import MAX_ACTOR, check_length
from workers import shared

_log_once = LogOnce(logging.getLogger(__name__))

# A header, so that the tasks' arguments are only those that a caller gives.
CALLER_HEADER = "bcs_caller"
_DELIVERY_SECONDS, _RETRY_SECONDS = 1, 3

_acting_for: ContextVar[Caller | None] = ContextVar("acting_for", default=None)


@contextmanager
def acting_for(caller: Caller) -> Iterator[None]:
    """For a server that runs a task's function itself."""
    token = _acting_for.set(caller)
    try:
        yield
    finally:
        _acting_for.reset(token)


def current_caller() -> Caller:
    """Of the task that this thread runs. Outside any task, a command is calling the task's function itself."""
    caller = _caller()
    for name, text in caller._asdict().items():
        check_length(name, text, MAX_ACTOR)
    return caller


def _caller() -> Caller:
    if not current_task:
        return _acting_for.get() or local_caller(COMMAND)
    request = current_task.request
    if request.called_directly:
        return local_caller("Python")
    match request.get(CALLER_HEADER):
        case [str(actor), str(origin)]:
            return Caller(actor, origin)
    return Caller("unknown", f"Celery client {request.origin or 'without a name'}")


def name_callers(tasks: Iterable[str]) -> None:
    """For whoever sends these tasks through this process."""
    for task in tasks:
        signals.before_task_publish.connect(_add_caller, sender=task)


def _add_caller(headers: dict[str, Any], **_: Any) -> None:
    if CALLER_HEADER not in headers:
        command = click.get_current_context(silent=True)
        headers[CALLER_HEADER] = local_caller("celery call" if command and command.info_name == "call" else "Python")


class Delivering(bootsteps.StartStopStep):  # type: ignore[misc]
    """On a thread, so that entries are stored without beat, and while the pool is busy."""

    _thread: threading.Thread | None = None

    def start(self, worker: Any) -> None:
        if task_names.CONTROL in worker.app.amqp.queues.consume_from:
            self._stopped = threading.Event()
            self._thread = threading.Thread(target=self._repeat, name="audit", daemon=True)
            self._thread.start()

    def stop(self, worker: Any) -> None:
        if self._thread:
            self._stopped.set()
            self._thread.join(_RETRY_SECONDS)

    def _repeat(self) -> None:
        while not self._stopped.wait(_DELIVERY_SECONDS if _try_to_deliver() else _RETRY_SECONDS):
            pass
        _try_to_deliver()  # a private Redis is about to lose them


def _try_to_deliver() -> bool:
    try:
        return deliver(shared.settings())
    except Exception as error:
        _log_once.report("audit", f"storing entries raised {describe_fault(error)}")
        return False
