"""The sandbox's servers, with a record of the writes they get and a way to make them misbehave."""

import json
from urllib.parse import quote

from sandbox._cmdb import Cmdb, sample_business
from sandbox._http import Request, Response, Server
from sandbox._store import Store

CMDB_HEADERS = {"bk_user": "test", "http_blueking_supplier_id": "0"}


def storage_refusal(code=1405082, data=None):
    return Response(json.dumps({"result": False, "code": code, "message": "failed", "data": data}).encode())


class Observed:
    """`fault` sees each request first, and may answer in the server's place."""

    def __init__(self, application):
        self.application = application
        self.requests = []
        self.fault = None
        self._server = Server(self._serve)
        self.url = self._server.url

    def _serve(self, request):
        self.requests.append(request)
        return (self.fault and self.fault(request)) or self.application(request)

    def stop(self):
        self._server.server_close()

    def start(self):
        self._server = Server(self._serve, self._server.server_address[1])

    def _call(self, method, path, body=None):
        """Behind the fleet's back: neither recorded nor faulty."""
        answer = json.loads(self.application(Request(method, path, CMDB_HEADERS, json.dumps(body).encode())).body)
        assert answer["result"], answer
        return answer["data"]


class FakeStorage(Observed):
    def __init__(self):
        super().__init__(Store())

    def writes(self, cluster):
        return [each for each in self.requests if each.method != "GET" and f"/clusters/{cluster}/" in each.path]

    def records(self, cluster, kind="taskgroup"):
        listed = self._call("GET", f"/bcsstorage/v1/mesos/dynamic/all_resources/clusters/{cluster}/{kind}?limit=99999")
        return {f"{each.get('namespace')}/{each['resourceName']}": each["data"] for each in listed}

    def put(self, cluster, kind, place, data):
        self._call("PUT", self._path(cluster, kind, place), {"data": data})

    def delete(self, cluster, kind, place):
        self._call("DELETE", self._path(cluster, kind, place))

    def _path(self, cluster, kind, place):
        namespace, name = map(quote, place.split("/"))
        return (
            f"/bcsstorage/v1/mesos/dynamic/namespace_resources/clusters/{cluster}/namespaces/{namespace}/{kind}/{name}"
        )


class FakeCmdb(Observed):
    def __init__(self):
        super().__init__(Cmdb(sample_business()))

    def writes(self, cluster):
        return [each for each in self.requests if "/find" not in each.path and f'"{cluster}"'.encode() in each.body]

    def pods(self, cluster, biz_id=3):
        rules = [{"field": "bk_pod_cluster", "operator": "equal", "value": cluster}]
        found = self.call("POST", "findmany", {"pod_property_filter": {"rules": rules}}, biz_id)
        return {f"{pod['bk_pod_namespace']}/{pod['bk_pod_name']}": pod for pod in found["info"]}

    def add(self, cluster, place, **fields):
        namespace, name = place.split("/")
        pod = {"bk_pod_cluster": cluster, "bk_pod_namespace": namespace, "bk_pod_name": name, "bk_pod_uuid": name}
        pod |= {"bk_module_id": 59, "bk_cloud_id": 0, "bk_pod_workloadtype": "Application", "bk_pod_workloadname": "x"}
        self.call("POST", "create", {"pod": pod | fields})

    def call(self, method, verb, body, biz_id=3):
        return self._call(method, f"/api/v3/{verb}/container/bk_biz_id/{biz_id}/pod", body)
