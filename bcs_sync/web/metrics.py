"""`metrics`: the whole fleet's figures, read from Redis at each request, and its health."""

import logging
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from prometheus_client import generate_latest
from prometheus_client.core import Metric

from bcs_sync import logs
from bcs_sync.errors import SyncError
from bcs_sync.fleet import liveness
from bcs_sync.fleet.reloading import Reloader
from bcs_sync.ledger.reading import read_counts
from bcs_sync.local.supervisor import stop_on_signal
from bcs_sync.net.server import NOT_FOUND, Request, Response, Server, naming_port_errors
from bcs_sync.report.observe import naming_redis_errors, observe
from bcs_sync.report.scope import LiveScope, Scope
from bcs_sync.report.status import report
from bcs_sync.settings.tables import Metrics
from bcs_sync.web.fleet_metrics import fleet_metrics
from bcs_sync.web.upstream_metrics import UpstreamMetrics

_log = logging.getLogger(__name__)


def serve(scope: Scope) -> None:
    settings = scope.settings
    logs.configure("metrics", settings.log_format)
    Reloader("metrics").start()
    stop, table = stop_on_signal(), settings.metrics or Metrics()
    with ExitStack() as servers:
        with naming_port_errors("metrics.listen", listen := table.listen):
            servers.enter_context(Server(partial(_answer, LiveScope(scope)), listen.port, listen.host))
        _log.info("serving http://%s/metrics", listen)
        if other := table.liveness_listen:
            with naming_port_errors("metrics.liveness_listen", other):
                servers.enter_context(Server(_answer_as_upstream, other.port, other.host))
            _log.info("serving http://%s/healthz", other)
        while not stop.wait(0.5):
            liveness.touch(settings.liveness_dir, "metrics")


def _answer_as_upstream(request: Request) -> Response:
    """bcs-k8s-watch's route serves as a probe for restarts, so it must not fail with storage."""
    return Response(b"ok") if request.path.partition("?")[0].rstrip("/") == "/healthz" else NOT_FOUND


def _answer(current: LiveScope, request: Request) -> Response:
    scope = current()
    match request.path.partition("?")[0].rstrip("/"):
        case "/metrics":
            return Response(generate_latest(_read(scope)))
        case "/healthz" if not report(scope)["healthy"]:
            return Response(b"not healthy; see `bcs-sync status`\n", 503)  # no details, since there is no login
        case "/healthz" | "/livez":
            return Response(b"ok\n")
    return NOT_FOUND


@dataclass
class _Reading:
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def _read(scope: Scope) -> _Reading:
    try:
        with naming_redis_errors(scope.redis_servers):
            seen = observe(scope)
            pairs = [(each.cluster.id, name) for each in seen.clusters for name in each.targets]
            families = list(fleet_metrics(seen, counters := read_counts(scope.redis_servers, pairs)))
            if (table := scope.settings.metrics) and table.upstream_names:
                families += UpstreamMetrics(scope, seen.clusters, counters).collect()
            return _Reading(families)
    except SyncError:
        return _Reading(list(fleet_metrics(None, {})))
