"""Starts one role in this process."""

import gc
import logging
import os
import re
import warnings
from typing import Any

from bcs_sync import logs
from bcs_sync.errors import SyncError
from bcs_sync.fleet import liveness, task_names
from bcs_sync.local.supervisor import Supervisor, stop_on_signal
from bcs_sync.net.listening import naming_port_errors
from bcs_sync.report.scope import Scope, pools
from bcs_sync.settings import Settings, state_dir
from bcs_sync.settings.plugins import AUTOSCALER

_log = logging.getLogger(__name__)


def watch(scope: Scope) -> None:
    from watcher.service import watch

    logs.configure("watch", scope.settings.log_format)
    if not (scope.targets() or scope.autoscaled()):
        raise SyncError(f"{scope.cluster} has no target, so there is nothing to watch")
    only = scope.cluster and scope.cluster.strip()
    watch(scope.settings, only, stop_on_signal())


def worker(settings: Settings, pool: str | None, shards: str | None) -> None:
    numbers = _parse_shards(shards, settings.shards) if shards is not None else range(settings.shards)
    state_dir.redis_url(settings)  # fails here, once, rather than in every pool
    if pool is None:
        _supervise_pools(settings, shards)
        return
    pool = pool.strip().lower().replace(AUTOSCALER, task_names.AUTOSCALE)
    if pool not in (known := pools(Scope(settings))):
        raise SyncError(f"--target: there is no pool {pool!r}; expected one of {', '.join(known)}")
    queues = (
        [pool]
        if pool in (task_names.CONTROL, task_names.AUTOSCALE)
        else [task_names.shard_queue(pool, number) for number in numbers]
    )
    if pool == task_names.CONTROL:
        os.nice(5)  # on a busy machine, changes come before plans
    worker = _celery_app(settings, pool).Worker(
        hostname=f"{pool}-{os.getpid()}@{os.uname().nodename}",
        queues=queues,
        quiet=True,
        without_mingle=True,
        without_gossip=True,
    )
    worker.start()
    raise SystemExit(worker.exitcode)


def beat(settings: Settings) -> None:
    _celery_app(settings, "beat").Beat(quiet=True, socket_timeout=None).run()


def flower(settings: Settings) -> None:
    os.nice(10)  # it reads three events for each task, and must not slow the fleet that it shows
    from celery.bin.celery import celery as celery_command
    from tornado.ioloop import PeriodicCallback

    from bcs_sync.web.page import routes
    from workers.runtime import flower_defaults

    _celery_app(settings, "flower")
    flower_defaults.configure(settings)
    routes.install(Scope(settings))
    PeriodicCallback(lambda: liveness.touch(settings, "flower"), 2000).start()
    PeriodicCallback(_collect_garbage, 10_000).start()
    listen = settings.flower.listen
    login = settings.state_dir / state_dir.FLOWER_LOGIN
    _log.info("serving http://%s/sync%s", listen, "" if settings.flower.basic_auth else f"; the login is in {login}")
    with naming_port_errors("flower.listen", listen):
        celery_command.main(["--quiet", "--app", "workers.celery:app", "flower", "--logging=none"])


def _collect_garbage() -> None:
    """Each task that Flower forgets is a cycle, and would linger for many minutes."""
    gc.collect()


def _celery_app(settings: Settings, role: str) -> Any:
    from celery import signals
    from celery.exceptions import SecurityWarning

    from workers.celery import app

    logs.configure(role, settings.log_format)
    # With any receiver on this signal, Celery leaves logging alone.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    app.conf.worker_redirect_stdouts = False
    # Celery's warning about root is about pickle, which it is not allowed to read here.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    # Celery 5.7 says this of a URL that it only parses, when Flower asks for a worker's options.
    logging.getLogger("kombu.connection").addFilter(lambda record: "Secure redis scheme" not in record.getMessage())
    return app


def _supervise_pools(settings: Settings, shards: str | None) -> None:
    logs.configure("worker", settings.log_format)
    stop = stop_on_signal()
    with Supervisor() as supervisor:
        for pool in pools(Scope(settings)):
            narrowing = ["--shards", shards] if shards else []
            supervisor.start_role(f"the {pool} pool", "worker", "--target", pool, *narrowing)
        while not stop.wait(0.2):
            supervisor.revive()


def _parse_shards(text: str, count: int) -> list[int]:
    numbers: set[int] = set()
    for piece in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", piece)
        if not match or not int(match[1]) <= int(match[2] or match[1]) < count:
            raise SyncError(f"--shards: expected numbers or ranges from 0 to {count - 1}, but got {piece!r}")
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(numbers)
