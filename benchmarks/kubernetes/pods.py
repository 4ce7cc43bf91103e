"""A pod such as a Deployment makes. The API server serves it as about 8 kB of JSON, `managedFields` included."""

from tests.support import kubernetes as k8s

NAMESPACE = "bench"
# Each copy of the pod gets other text of the same length in place of these.
NAME, MARKER = "checkout-7d9f8b6c5d-nnnnnn", "change-mmmmmmmm"
CONTAINER_IDS = {"app": "a" * 64, "proxy": "b" * 64}

_STARTED = "2026-01-01T00:00:00Z"
_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")


def _container(name, port, variables):
    return {
        "name": name,
        "image": f"registry.example.com/shop/{name}:1.24.3",
        "args": [f"--listen=:{port}", "--log-format=json", f"--config=/etc/{name}/config.yaml"],
        "ports": [{"name": name, "containerPort": port}],
        "env": [{"name": f"SHOP_OPTION_{n}", "value": f"service-{n}.shop.example.com:8080"} for n in range(variables)],
        "resources": {"limits": {"cpu": "2", "memory": "2Gi"}, "requests": {"cpu": "250m", "memory": "512Mi"}},
        "volumeMounts": [{"name": "config", "mountPath": f"/etc/{name}", "readOnly": True}],
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": port}},
    }


def _container_status(name):
    return {
        "name": name,
        "state": {"running": {"startedAt": _STARTED}},
        "ready": True,
        "started": True,
        "image": f"registry.example.com/shop/{name}:1.24.3",
        "imageID": f"registry.example.com/shop/{name}@sha256:{'0123456789abcdef' * 4}",
        "containerID": f"containerd://{CONTAINER_IDS[name]}",
    }


def owners():
    deployment = k8s.workload("Deployment", NAMESPACE, "checkout")
    return deployment, k8s.workload("ReplicaSet", NAMESPACE, NAME.rpartition("-")[0], owner=deployment)


def template(owner):
    labels = {"app.kubernetes.io/name": "checkout", "pod-template-hash": "7d9f8b6c5d", "change": MARKER}
    annotations = {"prometheus.io/scrape": "true", "prometheus.io/port": "8080"}
    return k8s.resource("v1", "Pod", NAMESPACE, NAME, owner=owner, labels=labels, annotations=annotations) | {
        "spec": {
            "nodeName": "node-1",
            "containers": [_container("app", 8080, variables=6), _container("proxy", 15001, variables=2)],
            "volumes": [{"name": "config", "configMap": {"name": "checkout"}}],
        },
        "status": {
            "phase": "Running",
            "conditions": [{"type": each, "status": "True", "lastTransitionTime": _STARTED} for each in _CONDITIONS],
            "hostIP": "192.0.2.10",
            "podIP": "198.51.100.5",
            "startTime": _STARTED,
            "containerStatuses": [_container_status(name) for name in CONTAINER_IDS],
        },
    }
