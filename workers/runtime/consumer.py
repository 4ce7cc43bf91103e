"""Celery 5.7's consumer, made to send events in batches, and to find Redis again within a second, not 30."""

import logging
import time
import warnings
from collections.abc import Callable
from functools import partialmethod
from typing import Any

from celery import signals
from celery.concurrency.thread import TaskPool
from celery.worker import consumer
from celery.worker.control import Panel, nok
from celery.worker.state import maybe_shutdown
from kombu import Connection

from bcs_sync.fleet import liveness
from bcs_sync.logs import LogOnce
from workers import shared

_log_once = LogOnce(logging.getLogger(__name__))

_RETRY_SECONDS = 0.5
_GATHER_EVENTS_SECONDS = 0.25
_FIXED = "its threads are fixed. For more, start another `bcs-sync worker`; to stop writes, use `bcs-sync pause`"

# kombu 5.7 would retry a heartbeat event, or a reply to Flower, for ever. The loop that sends them could then neither
# heed SIGTERM nor show life.
Connection.ensure = partialmethod(Connection.ensure, max_retries=0)


class Consumer(consumer.Consumer):  # type: ignore[misc]
    _events_due_at = 0.0

    def start(self) -> None:
        # At every lost connection, Celery 5.7 warns of options that do not apply here.
        warnings.filterwarnings("ignore", module=r"celery\.worker\.consumer|workers\.runtime\.consumer")
        # It is sent from the loop that takes tasks, so it ends when that hangs.
        signals.heartbeat_sent.connect(self._show_life, weak=False)
        for name in ("pool_grow", "pool_shrink", "pool_restart", "autoscale"):
            Panel.data[name] = _unless_threads(Panel.data[name])
        super().start()

    def ensure_connected(self, conn: Any) -> Any:
        conn.ensure_connection(
            self._complain, interval_start=_RETRY_SECONDS, interval_step=0, interval_max=1, callback=maybe_shutdown
        )
        _log_once.clear("broker")
        self.first_connection_attempt = False
        return conn

    def on_connection_error_after_connected(self, exc: Exception) -> None:
        # kombu 5.7 would put unstarted messages back through the dead connection, and end the worker.
        for channel in self.connection.connection.channels if self.connection.connected else ():
            channel.qos.restore_at_shutdown = False
        super().on_connection_error_after_connected(exc)

    def on_send_event_buffered(self) -> None:
        # Celery would publish each of a task's three events at once, while the task waits for the interpreter.
        if (now := time.monotonic()) >= self._events_due_at:
            self._events_due_at = now + _GATHER_EVENTS_SECONDS
            self.hub.call_soon(self.hub.call_later, _GATHER_EVENTS_SECONDS, self._flush_events)

    def _show_life(self, **_: Any) -> None:
        pools = {queue.partition(".")[0] for queue in self.app.amqp.queues.consume_from}
        liveness.touch(shared.settings().liveness_dir, "-".join(["worker", *sorted(pools)]))

    def _complain(self, error: Exception, _interval: float) -> None:
        self._show_life()
        _log_once.report("broker", f"{shared.describe(error)}; waiting")


def _unless_threads(command: Callable[..., Any]) -> Callable[..., Any]:
    """Celery 5.7's pool of threads has a fixed size, and raises at a command that would change it. This says so."""

    def run(state: Any, **arguments: Any) -> Any:
        return nok(_FIXED) if isinstance(state.consumer.pool, TaskPool) else command(state, **arguments)

    return run
