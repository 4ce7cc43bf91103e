"""Has a worker follow its settings. Celery 5.7 would restart it on SIGHUP, and has no option against that."""

from importlib import import_module
from typing import Any

from celery import bootsteps

from bcs_sync.fleet.reloading import Reloader
from workers import shared


class Reloading(bootsteps.StartStopStep):  # type: ignore[misc]
    def __init__(self, worker: Any, **options: Any) -> None:
        super().__init__(worker, **options)
        program: Any = import_module("celery.apps.worker")  # here, since no other role needs it
        program.install_worker_restart_handler = program.install_HUP_not_supported_handler = lambda _: None

    def start(self, worker: Any) -> None:
        Reloader("worker").start(after_each_poll=shared.follow_fleet)
