"""Fills the stand-in with the records that a full pass of BCS 1.30's bcs-bkcmdb-synchronizer leaves.

No recording of that daemon exists. This follows its source: every list is sent even when empty, Jobs and sidecars are
unknown, nodes have no roles, and a strategy is recorded only in part.
"""

_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "GameDeployment", "GameStatefulSet")


def fill(cmdb, objects, *, uid="C", host_id=501, custom=(), businesses=None, **cluster_fields):
    """`custom` are its customResourceTypes, and `businesses` those of some namespaces."""

    def of_kinds(*kinds):
        return [each for each in objects if each["kind"] in kinds]

    def name_of(value):
        return value["metadata"]["name"]

    fields = {"name": uid, "uid": uid, "type": "SHARE_CLUSTER" if businesses else "INDEPENDENT_CLUSTER"}
    cluster = cmdb.add("cluster", **fields | cluster_fields)
    nodes = {
        name_of(each): cmdb.add("node", bk_cluster_id=cluster, bk_host_id=host_id, **_node(each))
        for each in of_kinds("Node")
    }
    by_key = {(each["kind"], each["metadata"].get("namespace"), name_of(each)): each for each in objects}
    for namespace in of_kinds("Namespace"):
        biz_id = (businesses or {}).get(name := name_of(namespace), 3)
        parent = cmdb.add("namespace", biz_id, bk_cluster_id=cluster, **_named(namespace))
        holder = {"kind": "pods", "id": cmdb.add("workload/pods", biz_id, bk_namespace_id=parent, name="pods")}
        references = {}
        for value in of_kinds(*_WORKLOADS, *custom):
            if value["metadata"]["namespace"] == name and _owner(value)[0] not in custom:
                kind, record = _custom_resource(value) if value["kind"] in custom else _workload(value)
                record_id = cmdb.add(f"workload/{kind}", biz_id, bk_namespace_id=parent, **record)
                references[value["kind"], name_of(value)] = {"kind": kind, "id": record_id}
        for pod in of_kinds("Pod"):
            if pod["metadata"]["namespace"] != name or pod["status"]["phase"] != "Running":
                continue
            kind, owner = _owner(pod)
            while (kind, owner) not in references and (value := by_key.get((kind, name, owner))):
                kind, owner = _owner(value)
            spec = {"bk_cluster_id": cluster, "bk_namespace_id": parent, "bk_node_id": nodes[pod["spec"]["nodeName"]]}
            spec["ref"] = references.get((kind, owner), holder)
            cmdb.add("pod", biz_id, spec=spec, bk_host_id=host_id, **_pod(pod))
    cmdb.requests.clear()


def _owner(value):
    [first, *_] = value["metadata"].get("ownerReferences") or [{}]
    return first.get("kind"), first.get("name")


def _named(value):
    """Its labels came through storage, which has full-width dots."""
    labels = value["metadata"].get("labels") or {}
    return {"name": value["metadata"]["name"], "labels": {key.replace(".", "\uff0e"): labels[key] for key in labels}}


def _node(value):
    def addresses(kind):
        return [each["address"] for each in value["status"]["addresses"] if each["type"] == kind]

    spec = value.get("spec", {})
    return _named(value) | {
        "taints": {each["key"]: each.get("value", "") for each in spec.get("taints", ())},
        "unschedulable": spec.get("unschedulable", False),
        "internal_ip": addresses("InternalIP"),
        "external_ip": addresses("ExternalIP"),
        "hostname": [value["metadata"]["name"], *addresses("Hostname")][-1],
        "runtime_component": value["status"].get("nodeInfo", {}).get("containerRuntimeVersion", ""),
        "pod_cidr": spec.get("podCIDR", ""),
    }


def _custom_resource(value):
    record = {"name": value["metadata"]["name"], "replicas": 0}
    return "customResource", record | {"cr_kind": value["kind"], "cr_api_version": value["apiVersion"]}


def _workload(value):
    kind, spec = value["kind"], value["spec"]
    strategy = spec.get("strategy") or spec.get("updateStrategy") or {}
    given = strategy if kind == "GameDeployment" else strategy.get("rollingUpdate", {})
    rolling = {
        field: {"type": 1, "str_val": amount} if isinstance(amount, str) else {"type": 0, "int_val": amount}
        for key, field in (("maxUnavailable", "max_unavailable"), ("maxSurge", "max_surge"))
        if (amount := given.get(key)) is not None
    }
    if kind == "StatefulSet" and rolling:
        rolling["partition"] = given.get("partition")
    return kind[0].lower() + kind[1:], _named(value) | {
        "selector": {
            "match_labels": spec["selector"].get("matchLabels"),
            "match_expressions": spec["selector"].get("matchExpressions", []),
        },
        "replicas": None if kind == "DaemonSet" else spec.get("replicas", 0),
        "min_ready_seconds": None if kind == "GameStatefulSet" else spec.get("minReadySeconds", 0),
        "strategy_type": strategy.get("type", ""),
        "rolling_update_strategy": {} if kind.startswith("Game") and len(rolling) < 2 else rolling,
    }


def _pod(value):
    ids = {each["name"]: each.get("containerID") for each in value["status"].get("containerStatuses", ())}
    containers = [
        {
            "name": each["name"],
            "image": each["image"],
            "container_uid": ids[each["name"]],
            "ports": each.get("ports", []),
            "args": each.get("args"),
            "environment": [{"name": one["name"], "value": one.get("value")} for one in each.get("env", ())],
            "mounts": each.get("volumeMounts", []),
        }
        for each in value["spec"]["containers"]
        if ids.get(each["name"])
    ]
    return _named(value) | {
        "priority": value["spec"].get("priority"),
        "ip": value["status"].get("podIP", ""),
        "ips": value["status"].get("podIPs", []),
        "operator": ["founder"],
        "containers": containers,
    }
