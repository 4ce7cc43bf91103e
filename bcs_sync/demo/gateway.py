"""The demo's four Kubernetes clusters, behind one address as with BCS's gateway, and what happens to each."""

import re
from collections.abc import Iterable

import orjson

from bcs_sync.demo.api_server import Json
from bcs_sync.demo.kubernetes import KubernetesStandIn
from bcs_sync.net.server import NOT_FOUND, Application, Request, Response

SHOP, GAME, RESTORED, ON_TRIAL = (f"BCS-K8S-{number}" for number in range(40001, 40005))
_ROUTE = re.compile(r"/clusters/([^/]+)(/.*)")


class DemoGateway:
    def __init__(self) -> None:
        self.clusters = {
            SHOP: KubernetesStandIn(1, {"shop/web": 4, "shop/cart": 3, "shop/search": 3}),
            GAME: KubernetesStandIn(2, {"game/lobby": 6, "game/match": 20}),
            RESTORED: KubernetesStandIn(3, {"shop/web": 2, "batch/report": 12}),
            ON_TRIAL: KubernetesStandIn(4, {"shop/web": 3}),
        }
        self.lost_pods = list(self.clusters[RESTORED].deployments["batch/report"].pods)
        self._rollouts = [self.clusters[name].rollouts() for name in (SHOP, GAME)]

    def __call__(self, request: Request) -> Response:
        if not (route := _ROUTE.fullmatch(request.path)) or route[1] not in self.clusters:
            return NOT_FOUND
        return self.clusters[route[1]].api(request._replace(path=route[2]))

    def kubeconfig(self, url: str) -> Json:
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {"server": f"{url}/clusters/{name}"}} for name in self.clusters],
            "contexts": [{"name": name, "context": {"cluster": name}} for name in self.clusters],
        }

    def change(self) -> None:
        for rollout in self._rollouts:
            next(rollout)

    def restore_bad_backup(self) -> None:
        self.clusters[RESTORED].api.lose(self.lost_pods)

    def bring_pods_back(self) -> None:
        for pod in self.lost_pods:
            self.clusters[RESTORED].api.put(pod)

    def leave_stale_records(self, storage: Application) -> None:
        """As an earlier watcher would, which stopped just before a rollout began."""
        cluster = self.clusters[ON_TRIAL]
        put_records(storage, ON_TRIAL, cluster.api.objects())
        cluster.deployments["shop/web"].release()
        for _ in cluster.deployments["shop/web"].replace_a_pod():
            pass


def put_records(storage: Application, cluster: str, values: Iterable[Json]) -> None:
    for value in values:
        namespace, name = value["metadata"].get("namespace"), value["metadata"]["name"]
        family, scope = ("namespace", f"/namespaces/{namespace}") if namespace else ("cluster", "")
        path = f"/bcsstorage/v1/k8s/dynamic/{family}_resources/clusters/{cluster}{scope}/{value['kind']}/{name}"
        storage(Request("PUT", path, {}, orjson.dumps({"data": value})))
