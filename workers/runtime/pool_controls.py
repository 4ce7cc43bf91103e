"""Celery 5.7's pool of threads has a fixed size, and raises at a command that would change it. These say so."""

from collections.abc import Callable
from typing import Any

from celery.concurrency.thread import TaskPool
from celery.worker.control import Panel, nok

_FIXED = "its threads are fixed. For more, start another `bcs-sync worker`; to stop writes, use `bcs-sync pause`"


def install() -> None:
    for name in ("pool_grow", "pool_shrink", "pool_restart", "autoscale"):
        Panel.data[name] = _unless_threads(Panel.data[name])


def _unless_threads(command: Callable[..., Any]) -> Callable[..., Any]:
    def run(state: Any, **arguments: Any) -> Any:
        return nok(_FIXED) if isinstance(state.consumer.pool, TaskPool) else command(state, **arguments)

    return run
