"""Stand-ins for the Mesos driver and an agent's cAdvisor, as far as the autoscaler uses them."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from urllib.parse import unquote

import orjson

from bcs_sync.net.server import NOT_FOUND, Request, Response

_SCALE = re.compile(r"/mesosdriver/v4/namespaces/([^/]+)/(deployment|application)s/([^/]+)/scale/(\d+)")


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
