"""An application under an autoscaler, with the driver and the cAdvisor that this takes."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

import orjson

from bcs_sync.demo import samples
from bcs_sync.demo.scheduler import SchedulerStandIn
from bcs_sync.net.server import NOT_FOUND, Request, Response

_SCALE = re.compile(r"/mesosdriver/v4/namespaces/([^/]+)/(deployment|application)s/([^/]+)/scale/(\d+)")


def autoscaler(namespace: str, app: str, *, minimum: int = 2, maximum: int = 10, **targets: float) -> dict[str, Any]:
    metrics = [
        {"type": "Resource", "name": name, "target": {"type": "AverageUtilization", "averageUtilization": target}}
        for name, target in targets.items()
    ]
    spec = {"scaleTargetRef": {"kind": "Application", "name": app}, "minInstance": minimum, "maxInstance": maximum}
    return {
        "apiVersion": "v4",
        "kind": "autoscaler",
        "metadata": {"name": app, "namespace": namespace},
        "spec": spec | {"metrics": metrics},
    }


class ScaledApplications:
    """Each taskgroup may use 0.5 cores and 256 MiB. Serve `driver` and `cadvisor`, and then `announce` the first."""

    def __init__(self, scheduler: SchedulerStandIn, cluster: str) -> None:
        self._scheduler, self._cluster = scheduler, cluster
        self.instances: dict[tuple[str, str], int] = {}
        self.driver, self.cadvisor = Driver(cluster, self.scale), Cadvisor(cores=0.25, mebibytes=128)

    def announce(self, port: int) -> None:
        info = orjson.dumps({"scheme": "http", "ip": "127.0.0.1", "port": port})
        path = f"/bcs/services/endpoints/mesosdriver/{self._cluster}/driver"
        self._scheduler.client.create(path, info, ephemeral=True, sequence=True, makepath=True)

    def scale(self, namespace: str, app: str, count: int, *, agent: str = "127.0.0.1") -> None:
        before, folder = self.instances.get((namespace, app), 0), f"application/{namespace}/{app}"
        groups = [samples.taskgroup(namespace, app, index) for index in range(max(count, before))]
        for group in groups:
            group["Taskgroup"][0]["AgentIPAddress"] = agent
        application = samples.application(namespace, app, [group["ID"] for group in groups[:count]])
        self._scheduler.save_all(
            {folder: application} | {f"{folder}/{group['ID']}": group for group in groups[before:]}
        )
        for group in groups[count:]:
            self._scheduler.delete(f"{folder}/{group['ID']}")
        self.instances[namespace, app] = count


def _envelope(code: int = 0, status: int = 200) -> Response:
    return Response(
        orjson.dumps({"result": not code, "code": code, "message": "failed" if code else "success"}), status
    )


class Driver:
    def __init__(self, cluster: str, scale: Callable[[str, str, int], object]) -> None:
        """`scale` gets a namespace, a name and a count."""
        self._cluster, self._scale = cluster, scale

    def __call__(self, request: Request) -> Response:
        if request.headers.get("bcs-clusterid") != self._cluster:
            return _envelope(1405234, 400)
        if request.method == "PUT" and (route := _SCALE.fullmatch(request.path)):
            if int(route[4]) < 1:
                return _envelope(1405200)
            self._scale(unquote(route[1]), unquote(route[3]), int(route[4]))
            return _envelope()
        return _envelope() if (request.method, request.path) == ("POST", "/mesosdriver/v4/crr/register") else NOT_FOUND


class Cadvisor:
    """Every container uses `cores` and `mebibytes`."""

    def __init__(self, cores: float, mebibytes: int) -> None:
        self.cores, self.mebibytes = cores, mebibytes
        self._counters: dict[str, tuple[int, int]] = {}

    def __call__(self, request: Request) -> Response:
        folder, _, container = request.path.rpartition("/")
        if folder != "/api/v1.3/docker":
            return NOT_FOUND
        now = time.time_ns() // 1000
        then, total = self._counters.get(container, (now, 0))
        self._counters[container] = now, (total := total + round((now - then) * 1000 * self.cores))
        stamp = datetime.fromtimestamp(now // 10**6, UTC).replace(microsecond=now % 10**6).isoformat()
        stats = {"timestamp": stamp, "cpu": {"usage": {"total": total}}, "memory": {"usage": self.mebibytes << 20}}
        return Response(orjson.dumps({f"/docker/{container}": {"stats": [stats]}}))
