"""A Kubernetes cluster in a fleet."""

from tests.support import kubernetes as k8s

ID = "BCS-K8S-40001"


def add_cluster(fleet, kubeconfig, **settings):
    cluster = {"id": ID, "source": "kubernetes", "kubeconfig": kubeconfig, "biz_id": 3}
    fleet.settings["clusters"].append(cluster | settings)
    fleet.use_kube_api().add_host("192.0.2.10")


def stored(fleet, kind, namespace):
    records = fleet.storage.records(ID, kind).items()
    return {place.partition("/")[2]: data for place, data in records if place.startswith(f"{namespace}/")}


def limited_token(api, namespace, resources=("*",)):
    version = "rbac.authorization.k8s.io/v1"
    api.create(k8s.resource("v1", "ServiceAccount", namespace, "reader"))
    rule = {"apiGroups": ["*"], "resources": list(resources), "verbs": ["list", "watch"]}
    api.create(k8s.resource(version, "Role", namespace, "reader") | {"rules": [rule]})
    subject = {"kind": "ServiceAccount", "namespace": namespace, "name": "reader"}
    binding = {"roleRef": {"kind": "Role", "name": "reader"}, "subjects": [subject]}
    api.create(k8s.resource(version, "RoleBinding", namespace, "reader") | binding)
    return api.token_of(namespace, "reader")
