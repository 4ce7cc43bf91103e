"""The sandbox's servers, with a record of the writes they get and a way to make them misbehave."""

import json
from urllib.parse import quote

from bcs_sync.demo.cmdb import CmdbStandIn, node, sample_business
from bcs_sync.fleet.targets import open_target
from bcs_sync.local.store.routes import Store
from bcs_sync.net.server import Request, Response, Server
from bcs_sync.settings.whole import Settings
from tests.support.kube_cmdb.server import RELEASES, KubeCmdb
from tests.support.routes import route_of

CMDB_HEADERS = {"bk_user": "test", "http_blueking_supplier_id": "0"}


def answer(**fields):
    return Response(json.dumps(fields).encode())


def storage_refusal(code=1405082, data=None):
    return answer(result=False, code=code, message="failed", data=data)


class _TlsServer(Server):
    def __init__(self, application, port, context):
        self._context = context
        super().__init__(application, port)
        self.url = self.url.replace("http:", "https:")

    def get_request(self):
        connection, address = super().get_request()
        return self._context.wrap_socket(connection, server_side=True, do_handshake_on_connect=False), address


class Observed:
    """`fault` sees each request first, and may answer in the server's place."""

    def __init__(self, application, tls=None):
        self.application = application
        self.requests = []
        self.fault = None
        self.port = 0
        self._tls = tls
        self.start()

    def _serve(self, request):
        self.requests.append(request)
        return (self.fault and self.fault(request)) or self.application(request)

    def stop(self):
        self._server.server_close()

    def start(self):
        self._server = _TlsServer(self._serve, self.port, self._tls) if self._tls else Server(self._serve, self.port)
        self.url, self.port = self._server.url, self._server.server_address[1]

    def registration(self):
        return {"scheme": self.url.partition(":")[0], "ip": "127.0.0.1", "port": self.port}

    def _call(self, method, path, body=None):
        """Behind the fleet's back: neither recorded nor faulty."""
        reply = json.loads(self.application(Request(method, path, CMDB_HEADERS, json.dumps(body).encode())).body)
        assert reply["result"], reply
        return reply["data"]


class FakeStorage(Observed):
    def __init__(self, tls=None):
        super().__init__(Store(), tls)

    def writes(self, cluster):
        return [each for each in self.requests if each.method != "GET" and f"/clusters/{cluster}/" in each.path]

    def records(self, cluster, kind="taskgroup"):
        listed = self._call("GET", f"/bcsstorage/v1/mesos/dynamic/all_resources/clusters/{cluster}/{kind}?limit=99999")
        return {f"{each.get('namespace')}/{each['resourceName']}": each["data"] for each in listed}

    def events(self, cluster, namespace=None):
        rows = self._call("GET", f"/bcsstorage/v1/events?clusterId={cluster}&length=99999")
        return [each for each in rows if namespace in (None, each["data"]["metadata"]["namespace"])]

    def watch_copy(self, cluster, place):
        namespace, name = place.split("/")
        path = f"/bcsstorage/v1/mesos/watch/clusters/{cluster}/namespaces/{namespace}/exportservice/{name}"
        data = json.loads(self.application(Request("GET", path, {}, b"")).body)["data"]
        return {key: value for key, value in data.items() if key != "updateTime"} or None

    def put(self, cluster, kind, place, data):
        self._call("PUT", self._path(cluster, kind, place), {"data": data})

    def delete(self, cluster, kind, place):
        self._call("DELETE", self._path(cluster, kind, place))

    def _path(self, cluster, kind, place):
        namespace, name = map(quote, place.split("/"))
        family, scope = ("namespace", f"/namespaces/{namespace}") if namespace else ("cluster", "")
        return f"/bcsstorage/v1/mesos/dynamic/{family}_resources/clusters/{cluster}{scope}/{kind}/{name}"


class FakeCmdb(Observed):
    def __init__(self):
        super().__init__(
            CmdbStandIn(
                sample_business(), node("biz", 4, "other", node("set", 13, "bkbcs", node("module", 61, "bkbcs")))
            )
        )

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


class FakeKubeCmdb(Observed):
    def __init__(self, release=RELEASES[0]):
        super().__init__(KubeCmdb(release))
        self.add_host = self.application.add_host

    def writes(self, _cluster=None):
        return [each for each in self.requests if "/kube/" in each.path and "/findmany/" not in each.path]

    def records(self, table, namespace=None):
        found = self.application.tables[table].copy().values()
        return {each["name"]: each for each in found if namespace in (None, each.get("namespace"))}

    def add(self, table, biz_id=3, **record):
        """As another tool would. Returns its id."""
        if table == "cluster":
            return self._call("POST", "/api/v3/create/kube/cluster", {"bk_biz_id": biz_id} | record)["id"]
        if table == "workload/customResource":
            record = {"cr_kind": "Database", "cr_api_version": "example.com/v1"} | record
        body = (
            {"data": [{"bk_biz_id": biz_id, "pods": [record]}]}
            if table == "pod"
            else {"bk_biz_id": biz_id, "data": [record]}
        )
        return self._call("POST", f"/api/v3/createmany/kube/{table}", body)["ids"][0]


class FakeNetservice(Observed):
    def __init__(self, tls=None):
        self.summary = {"poolnum": 1, "activeip": 1, "availableip": 1, "reservedip": 0, "unknown": True}
        self.detail = [{"net": "198.51.100.0", "mask": 24, "gateway": "198.51.100.1"}]
        super().__init__(self._answer, tls)

    def _answer(self, request):
        if request.path.endswith("?info=detail"):
            return answer(code=0, type=5, message="success", data=self.detail, pool=self.detail)
        return answer(code=0, type=9, message="success", data=self.summary, poolStatic=self.summary)


class FakePaas(Observed):
    """`projects` maps an id to a business and its clusters' environments."""

    def __init__(self):
        self.projects = {}
        super().__init__(self._answer)

    def _answer(self, request):
        match request.path.split("/"):
            case ["", "prod", "projects", "?desire_all_data=1"]:
                data = [{"project_id": name, "cc_app_id": biz_id} for name, (biz_id, _) in self.projects.items()]
            case ["", "prod", "projects", name, "clusters"]:
                results = [{"cluster_id": each, "environment": kind} for each, kind in self.projects[name][1].items()]
                data = {"count": len(results), "results": results}
            case _:
                return Response(b"", 404)
        return answer(result=True, code=0, message="success", data=data)


def pod(name, uid=None, phase="Running"):
    return {"metadata": {"namespace": "shop", "name": name, "uid": uid or f"uid-{name}"}, "status": {"phase": phase}}


def digests(target):
    return {record.address: record.digest for record in target.records()}


CLUSTER = {"id": "C", "zookeeper": "127.0.0.1", "biz_id": 3}


def target_of(name, **table):
    table = {"api": "pods"} | table if name == "cmdb" else table
    settings = Settings(clusters=[CLUSTER], **{name: table})
    return open_target(route_of(settings, name))
