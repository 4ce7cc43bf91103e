"""BCS's API gateway, with cluster-manager and project-manager behind it, and real API servers as its clusters.

No recording of these exists. They follow the source of BCS 1.30 and golden/today/samples.json. Tenants follow the
source of 1.31.0-alpha.32-tenant.
"""

import json
import re
import socket
import ssl
from contextlib import closing, suppress
from copy import deepcopy
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from bcs_sync.net.server import Response
from tests.support import kubernetes
from tests.support.targets import Observed, answer

TOKEN = "gateway-token-marker"
SAMPLES = json.loads((Path(__file__).parent.parent / "golden/today/samples.json").read_text())

# The gateway's own answers. The limit on requests is nginx's, and has a page of HTML.
REFUSALS = {
    400: Response(json.dumps({"code": 400, "result": False, "message": "Bad Request: no token"}).encode(), 400),
    401: Response(json.dumps(SAMPLES["gateway_refusal_http_401"]).encode(), 401),
    403: Response(b'{"message":"Your IP address is not allowed"}', 403),
    404: Response(b'{"error_msg":"404 Route Not Found"}', 404),
    429: Response(b"<html><head><title>429 Too Many Requests</title></head></html>", 429),
    503: Response(json.dumps({"code": 503, "result": False, "message": "cannot verify"}).encode(), 503),
}
DATABASE_FAILURE = answer(**SAMPLES["list_clusters_failure"])


def project_failure(code, message):
    return answer(**SAMPLES["get_project_failure"] | {"code": code, "message": message})


def kubernetes_status(code, reason, message):
    status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": reason, "message": message}
    return Response(json.dumps(status | {"code": code}).encode(), code)


class FakeGateway(Observed):
    def __init__(self, tls=None):
        self.tokens = {TOKEN}
        self.clusters = {}  # cluster-manager's database, by id
        self.unlisted = set()  # those that its list leaves out, as it does past 5,000
        self.tenants = {}  # by id, if it has tenants; no entry tells them
        self.api_servers = {}  # by id; any other cluster has no tunnel
        self.projects = {}  # each code's businessID, as text
        self.is_exempt = True  # the token is a client's, and not a user's
        self._upstreams = set()
        super().__init__(self._answer, tls)

    @property
    def table(self):
        return {"url": self.url, "token": TOKEN, "interval": 1}

    def add(self, cluster_id, api=None, **fields):
        sample = deepcopy(SAMPLES["list_clusters_response"]["data"][0])
        if api:
            self.api_servers[cluster_id] = api
        self.clusters[cluster_id] = sample | {"clusterID": cluster_id, "businessID": "3"} | fields
        return self.clusters[cluster_id]

    def paths(self, part):
        return [each.path for each in self.requests if part in each.path]

    def stop(self):
        super().stop()
        for upstream in list(self._upstreams):
            with suppress(OSError):
                upstream.shutdown(socket.SHUT_RDWR)

    def _answer(self, request):
        if not (token := request.headers.get("authorization", "").removeprefix("Bearer ")):
            return REFUSALS[400]
        if token not in self.tokens:
            return REFUSALS[401]
        if route := re.fullmatch(r"/clusters/(BCS-K8S-\d+)(/.*)", request.path):
            return self._pass_on(request, *route.groups())
        url = urlsplit(request.path)
        query, tenant = dict(parse_qsl(url.query)), request.headers.get("x-bk-tenant-id", "default")
        match unquote(url.path).split("/")[1:]:
            case ["bcsapi", "v4", "clustermanager", "v1", "cluster"]:
                return self._list_clusters(query, tenant)
            case ["bcsapi", "v4", "clustermanager", "v1", "cluster", name]:
                if name not in self.clusters or self.tenants.get(name, tenant) != tenant:
                    return answer(code=1405420, message="record not found", result=False, data=None)
                return answer(code=0, message="success", result=True, data=self.clusters[name])
            case ["bcsapi", "v4", "bcsproject", "v1", "projects"]:
                codes = query["projectCode"].split(",") if "projectCode" in query else self.projects
                found = [self._project(code) for code in codes if code in self.projects]
                page = found if query.get("all") == "true" else found[:20]
                return answer(code=0, message="success", data={"total": len(found), "results": page})
            case ["bcsapi", "v4", "bcsproject", "v1", "projects", code]:
                if code in self.projects:
                    return answer(**SAMPLES["get_project_response"] | {"data": self._project(code)})
                return answer(**SAMPLES["get_project_failure"]) if self.is_exempt else project_failure(40404, "none")
        return REFUSALS[404]

    def _list_clusters(self, query, tenant):
        listed = [
            each
            for name, each in self.clusters.copy().items()
            if name not in self.unlisted and (each["status"] != "DELETED" or query.get("all") == "true")
        ]
        own = [each for each in listed if self.tenants.get(each["clusterID"], tenant) == tenant]
        data = [*(each | {"is_shared": False} for each in own), *(each for each in listed if each["is_shared"])]
        return answer(**SAMPLES["list_clusters_response"] | {"data": data})

    def _project(self, code):
        return SAMPLES["get_project_response"]["data"] | {"projectCode": code, "businessID": self.projects[code]}

    def _pass_on(self, request, cluster_id, path):
        if not (api := self.api_servers.get(cluster_id)):
            cause = "no cluster session can be found using given cluster id"
            return kubernetes_status(403, "Forbidden", f'clusters "{cluster_id}" is forbidden: {cause}')
        context = ssl.create_default_context(cafile=api.folder / "ca.pem")
        connection = HTTPSConnection("127.0.0.1", api.port, context=context, timeout=700)
        headers = {name: text for name, text in request.headers.items() if name.startswith("accept")}
        try:
            connection.request("GET", path, headers=headers | {"Authorization": f"Bearer {kubernetes.TOKEN}"})
            reply = connection.getresponse()
        except (OSError, HTTPException):
            return Response(b"<html>502 Bad Gateway</html>", 502)
        passed = {name: text for name, text in reply.getheaders() if name in ("Content-Encoding", "Retry-After")}
        return Response(self._stream(connection, reply), reply.status, passed)

    def _stream(self, connection, reply):
        self._upstreams.add(upstream := connection.sock)
        try:
            with closing(connection), suppress(OSError, HTTPException):
                yield from iter(lambda: reply.read1(1 << 16), b"")
        finally:
            self._upstreams.discard(upstream)
