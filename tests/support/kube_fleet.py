"""A Kubernetes cluster in a fleet."""

ID = "BCS-K8S-40001"


def add_cluster(fleet, kubeconfig, **settings):
    cluster = {"id": ID, "source": "kubernetes", "kubeconfig": kubeconfig, "biz_id": 3}
    fleet.settings["clusters"].append(cluster | settings)
    fleet.use_kube_api().add_host("192.0.2.10")


def stored(fleet, kind, namespace):
    records = fleet.storage.records(ID, kind).items()
    return {place.partition("/")[2]: data for place, data in records if place.startswith(f"{namespace}/")}
